#include <dlfcn.h>

#include <array>
#include <cstring>
#include <deque>
#include <emulator/module_links.hpp>
#include <emulator/modules.hpp>
#include <fstream>
#include <string_view>
#include <utility>

#include "runtime/devices.hpp"
#include "runtime/image.hpp"

namespace emulator {

struct Function {
  const Module& module;
  KernelAddress address;
};

struct Module {
  int device;
  void* library;
  std::deque<Function> functions;
};

namespace {

using Addresses = std::array<void*, 64>;

/// A function on x86-64 ignores the arguments that it does not declare.
template <size_t... kIndex>
void invoke_with(KernelAddress kernel, const Addresses& all, std::index_sequence<kIndex...>) {
  reinterpret_cast<void (*)(decltype(+all[kIndex])...)>(kernel)(all[kIndex]...);
}

void invoke(KernelAddress kernel, const void* const* parameters) {
  invoke_with(kernel, *static_cast<const Addresses*>(parameters[0]),
              std::make_index_sequence<std::tuple_size_v<Addresses>>());
}

Addresses addresses_in(void** extra) {
  require(extra != nullptr, kInvalidValue, "there are no parameters");
  std::array<uintptr_t, 5> codes{};
  // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): `require` throws
  std::memcpy(codes.data(), static_cast<const void*>(extra), sizeof codes);
  require(codes[0] == 1 && codes[2] == 2 && codes[4] == (kPlatform.vendor == Vendor::hip ? 3 : 0),
          kInvalidValue, "`extra` is not a buffer, its size and the end");
  Addresses addresses{};
  const size_t bytes = *reinterpret_cast<const size_t*>(codes[3]);
  require(bytes <= sizeof addresses, kInvalidValue, "the emulator takes 64 parameters");
  std::memcpy(static_cast<void*>(addresses.data()), reinterpret_cast<const void*>(codes[1]), bytes);
  return addresses;
}

}  // namespace

Error load_module(Module** module, const void* image) {
  return runtime_call([&] {
    // The driver, unlike the runtime, makes no context current.
    require(bound_device || kPlatform.vendor == Vendor::hip, kInvalidHandle, "there is no context");
    ImageHeader header{};
    std::memcpy(&header, image, sizeof header);
    require(std::string_view(header.architecture) == model_of(current_device()).architecture,
            kInvalidValue, "the image is for another architecture");
    const ScratchFolder folder;
    std::ofstream(folder.path / "module.so", std::ios::binary)
        .write(static_cast<const char*>(image) + sizeof header,
               static_cast<std::streamsize>(header.bytes));
    void* library = dlopen((folder.path / "module.so").c_str(), RTLD_NOW | RTLD_LOCAL);
    require(library != nullptr, kInvalidValue, library == nullptr ? dlerror() : "");
    *static_cast<ModuleLinks*>(dlsym(library, "emulator_links")) = {&position, barrier, exchange,
                                                                    trap};
    *module = new Module{current_device(), library, {}};
  });
}

Error unload_module(Module* module) {
  const Error waited = synchronize_device();
  return waited != kSuccess ? waited : runtime_call([&] {
    require(module->device == current_device(), kInvalidHandle, "the module is another device's");
    dlclose(module->library);
    delete module;
  });
}

Error get_function(Function** function, Module* module, const char* name) {
  return runtime_call([&] {
    const auto address = reinterpret_cast<KernelAddress>(dlsym(module->library, name));
    require(address != nullptr, kInvalidValue, "the module has no such function");
    *function = &module->functions.emplace_back(*module, address);
  });
}

Error launch_function(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned dynamic_shared,
                      Stream* stream, void** parameters, void** extra) {
  Addresses addresses{};
  const Error checked = runtime_call([&] {
    require(function->module.device == current_device(), kInvalidHandle,
            "the function is another device's");
    require(parameters == nullptr, kInvalidValue, "the emulator takes parameters only in `extra`");
    addresses = addresses_in(extra);
  });
  static constexpr size_t kSizes[] = {sizeof addresses, 0};
  const void* const all[] = {&addresses, nullptr};
  return checked != kSuccess ? checked
                             : launch({function->address,
                                       invoke,
                                       all,
                                       kSizes,
                                       {grid_x, grid_y, grid_z},
                                       {block_x, block_y, block_z},
                                       dynamic_shared},
                                      stream);
}

}  // namespace emulator
