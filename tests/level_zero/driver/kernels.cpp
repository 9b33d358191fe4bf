// Modules, kernels and their arguments.
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>

#include "driver.hpp"
#include "pocl.hpp"

namespace emulator::ze {
namespace {

struct Module {
  const Context* context;
  const Device* device;
  Signature signature;
  PoclKernel code;
};

struct Kernel {
  std::shared_ptr<Module> module;
  bool has_group_size = false;
  std::vector<std::string> arguments;  ///< empty until set
};

using Modules = Handles<Module, ze_module_handle_t>;
using Kernels = Handles<Kernel, ze_kernel_handle_t>;
using Logs = Handles<std::string, ze_module_build_log_handle_t>;

std::vector<uint32_t> words_of(const void* data, size_t bytes) {
  require(bytes % 4 == 0, "SPIR-V is made of words");
  std::vector<uint32_t> words(bytes / 4);
  std::memcpy(words.data(), data, bytes);
  return words;
}

/// TENON_EMULATOR_MODULE names a file of SPIR-V that stands in for the kernel of the same name.
void substitute(std::vector<uint32_t>& module) {
  if (const char* path = std::getenv("TENON_EMULATOR_MODULE")) {
    const std::string file = (std::ostringstream() << std::ifstream(path).rdbuf()).str();
    const std::vector<uint32_t> other = words_of(file.data(), file.size());
    if (signature_of(other).name == signature_of(module).name) {
      module = other;
    }
  }
}

/// Empty if the device can run it.
std::string objection_to(const Signature& signature, const Device& device) {
  uint64_t argument_bytes = 0;
  for (const Parameter& parameter : signature.parameters) {
    argument_bytes += parameter.bytes;
  }
  return has_fault("no_compiler")                         ? "this driver has lost its compiler"
         : signature.version > ZE_MAKE_VERSION(1U, 2U)    ? "the SPIR-V is newer than 1.2"
         : signature.needs_float64 && !device.has_float64 ? "the device has no float64"
         : signature.local_bytes > kMaxLocalBytes         ? "the kernel has too much local memory"
         : argument_bytes > kMaxArgumentBytes             ? "the kernel's arguments are too large"
                                                          : "";
}

ze_result_t module_create(ze_context_handle_t context, ze_device_handle_t device,
                          const ze_module_desc_t* description, ze_module_handle_t* module,
                          ze_module_build_log_handle_t* log) {
  require_type(description, ZE_STRUCTURE_TYPE_MODULE_DESC);
  require(description->format == ZE_MODULE_FORMAT_IL_SPIRV && description->pConstants == nullptr,
          "this driver takes only SPIR-V, without constants");
  const std::string flags = description->pBuildFlags != nullptr ? description->pBuildFlags : "";
  require(flags.find("-ze-opt-greater-than-4GB-buffer-required") != std::string::npos,
          "offsets would have 32 bits");
  require((flags.find("-ze-fp32-correctly-rounded-divide-sqrt") != std::string::npos) ==
              device_of(device).has_float64,
          "division must be rounded correctly wherever the device says that it can be");
  std::vector<uint32_t> words = words_of(description->pInputModule, description->inputSize);
  substitute(words);
  const Signature signature = signature_of(words);
  const std::string objection = objection_to(signature, device_of(device));
  if (log != nullptr) {
    *log = Logs::add(objection);
  }
  if (!objection.empty()) {
    return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
  }
  *module = Modules::add({Contexts::find(context).get(), &device_of(device), signature,
                          PoclKernel(words, signature.name)});
  return ZE_RESULT_SUCCESS;
}

ze_result_t log_get_string(ze_module_build_log_handle_t log, size_t* bytes, char* text) {
  const std::string& whole = *Logs::find(log);
  if (text != nullptr) {
    require(*bytes > whole.size(), "the log does not fit");
    std::memcpy(text, whole.c_str(), whole.size() + 1);
  }
  *bytes = whole.size() + 1;
  return ZE_RESULT_SUCCESS;
}

ze_result_t kernel_create(ze_module_handle_t handle, const ze_kernel_desc_t* description,
                          ze_kernel_handle_t* kernel) {
  require_type(description, ZE_STRUCTURE_TYPE_KERNEL_DESC);
  const std::shared_ptr<Module>& module = Modules::find(handle);
  require(module->signature.name == description->pKernelName, "the module has no such kernel");
  *kernel =
      Kernels::add({module, false, std::vector<std::string>(module->signature.parameters.size())});
  return ZE_RESULT_SUCCESS;
}

ze_result_t set_group_size(ze_kernel_handle_t handle, uint32_t x, uint32_t y, uint32_t z) {
  Kernel& kernel = *Kernels::find(handle);
  require(x == kernel.module->signature.group_size && x <= kMaxGroupSize && y == 1 && z == 1,
          "the group's size is not the kernel's, or is beyond the device's");
  kernel.has_group_size = true;
  return ZE_RESULT_SUCCESS;
}

ze_result_t set_argument(ze_kernel_handle_t handle, uint32_t index, size_t bytes,
                         const void* value) {
  Kernel& kernel = *Kernels::find(handle);
  require(index < kernel.arguments.size(), "the kernel has no such argument");
  const Parameter& parameter = kernel.module->signature.parameters[index];
  require(bytes == parameter.bytes, "an argument has another size in the kernel");
  require(value != nullptr || parameter.is_address, "only an address can be null");
  kernel.arguments[index].assign(bytes, '\0');
  if (value != nullptr) {
    std::memcpy(kernel.arguments[index].data(), value, bytes);
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t module_destroy(ze_module_handle_t module) { return Modules::remove(module); }
ze_result_t log_destroy(ze_module_build_log_handle_t log) { return Logs::remove(log); }
ze_result_t kernel_destroy(ze_kernel_handle_t kernel) { return Kernels::remove(kernel); }

}  // namespace

std::function<void()> prepare_launch(ze_kernel_handle_t handle, const ze_group_count_t& groups,
                                     const Context& context, const Device& device) {
  const std::shared_ptr<Kernel>& kernel = Kernels::find(handle);
  const Module& module = *kernel->module;
  require(module.context == &context && module.device == &device, "the kernel is another device's");
  require(kernel->has_group_size, "the group's size was never set");
  require(groups.groupCountX > 0 && groups.groupCountX <= device.max_groups &&
              groups.groupCountY == 1 && groups.groupCountZ == 1,
          "the grid is empty, or beyond the device's limits");
  std::vector<std::string> arguments = kernel->arguments;
  std::vector<Access> in_use;
  for (size_t i = 0; i < arguments.size(); ++i) {
    require(!arguments[i].empty(), "an argument was never set");
    void* address = nullptr;
    if (module.signature.parameters[i].is_address) {
      std::memcpy(&address, arguments[i].data(), sizeof address);
    }
    if (address != nullptr) {
      const Access& accessed = in_use.emplace_back(access(address, 1, context));
      require(accessed.in_use && (accessed.device == nullptr || accessed.device == &device),
              "a kernel can use only its device's memory and pinned memory");
      std::memcpy(arguments[i].data(), &accessed.address, sizeof address);
    }
  }
  return [kernel, count = groups.groupCountX, arguments = std::move(arguments),
          in_use = std::move(in_use)] {
    static const bool hangs = has_fault("lost");
    if (hangs) {
      state().lost = true;
    } else {
      kernel->module->code.run(kernel->module->signature, arguments, count);
    }
  };
}

void add_kernels(ze_dditable_t& tables) {
  tables.Module.pfnCreate = locked<module_create>;
  tables.Module.pfnDestroy = locked<module_destroy>;
  tables.ModuleBuildLog.pfnGetString = locked<log_get_string>;
  tables.ModuleBuildLog.pfnDestroy = locked<log_destroy>;
  tables.Kernel.pfnCreate = locked<kernel_create>;
  tables.Kernel.pfnDestroy = locked<kernel_destroy>;
  tables.Kernel.pfnSetGroupSize = locked<set_group_size>;
  tables.Kernel.pfnSetArgumentValue = locked<set_argument>;
}

}  // namespace emulator::ze
