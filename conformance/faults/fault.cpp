#include "faults/fault.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "faults/mutant.hpp"

namespace tenon::faults {
namespace {

struct Wrapped {
  TenonKernel inner;
  Wrapper wrapper;
};

struct State {
  const TenonHost* host = nullptr;
  Tables good{};
  Tables broken{};
  std::vector<Fault> faults;
  std::deque<Wrapped> wrapped;
  std::vector<const TenonExtension*> extensions;
  uint32_t numerics = 0;
};

/// Never destroyed: the host calls a plugin from its own exit handlers.
State& state() {
  static auto* const instance = new State;
  return *instance;
}

const Wrapped& unwrap(TenonCall& call) {
  const auto& wrapped = *static_cast<const Wrapped*>(call.user_data);
  call.user_data = wrapped.inner.user_data;
  return wrapped;
}

TenonStatus run_wrapped(const TenonCall* given) {
  TenonCall call = *given;
  const Wrapped& wrapped = unwrap(call);
  return wrapped.wrapper(call, [&](const TenonCall& made) { return wrapped.inner.run(&made); });
}

TenonStatus prepare_wrapped(const TenonCall* given, void** plan) {
  TenonCall call = *given;
  return unwrap(call).inner.prepare(&call, plan);
}

bool install(std::string_view name) {
  if (const std::optional<Mutant> mutant = Mutant::parse(name)) {
    mutant->install();
    return true;
  }
  if (name == "none") {
    wrap(kEveryOp, [](const TenonCall& call, Run right) { return right(call); });
    return true;
  }
  const auto found = std::ranges::find(all_faults(), name, &Fault::name);
  if (found != all_faults().end()) {
    found->install();
  }
  return found != all_faults().end();
}

}  // namespace

Registration::Registration(std::initializer_list<Fault> faults) {
  state().faults.insert(state().faults.end(), faults);
}

const std::vector<Fault>& all_faults() { return state().faults; }
Tables& broken() { return state().broken; }
const Tables& good() { return state().good; }
const TenonHost& host() { return *state().host; }

void wrap(uint32_t op, const Wrapper& wrapper) {
  for (TenonKernel& kernel : broken().kernels) {
    if (op == kEveryOp || kernel.op == op) {
      kernel.user_data = &state().wrapped.emplace_back(Wrapped{kernel, wrapper});
      kernel.run = run_wrapped;
      kernel.prepare = kernel.prepare != nullptr ? prepare_wrapped : nullptr;
    }
  }
}

const TenonExtension* replace_extension(const TenonExtension* table) {
  const TenonExtension* replaced = nullptr;
  std::vector<const TenonExtension*> tables = {table};
  for (const auto* at = broken().plugin.extensions; at != nullptr && *at != nullptr; ++at) {
    if (std::string_view((*at)->name) == table->name) {
      replaced = *at;
    } else {
      tables.push_back(*at);
    }
  }
  tables.push_back(nullptr);
  state().extensions = std::move(tables);
  broken().plugin.extensions = state().extensions.data();
  return replaced;
}

void declare(uint32_t numerics) {
  state().numerics |= numerics;
  broken().device.describe = [](int32_t index, TenonDeviceInfo* info) {
    const TenonStatus status = good().device.describe(index, info);
    info->numerics |= state().numerics;
    return status;
  };
}

}  // namespace tenon::faults

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  using namespace tenon::faults;
  const char* base = std::getenv("FAULT_BASE");
  void* library = base != nullptr ? dlopen(base, RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) {
    return host->fail(TENON_FAILED, "FAULT_BASE names no plugin");
  }
  const auto init =
      reinterpret_cast<decltype(&tenon_plugin_init)>(dlsym(library, "tenon_plugin_init"));
  const TenonPlugin* given = nullptr;
  if (const TenonStatus status = init(host, &given); status != TENON_OK) {
    return status;
  }
  state().host = host;
  state().good = {*given,
                  *given->device,
                  *given->allocator,
                  {given->kernels, given->kernels + given->kernel_count}};
  Tables& tables = broken() = good();
  if (const char* chosen = std::getenv("FAULT"); chosen != nullptr && !install(chosen)) {
    return host->fail(TENON_FAILED, "FAULT names no fault");
  }
  tables.plugin.name = "faulty";
  tables.plugin.device = &tables.device;
  tables.plugin.allocator = &tables.allocator;
  tables.plugin.kernels = tables.kernels.data();
  tables.plugin.kernel_count = tables.kernels.size();
  *plugin = &tables.plugin;
  return TENON_OK;
}
