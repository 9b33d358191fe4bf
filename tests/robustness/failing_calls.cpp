#include "failing_calls.hpp"

#include <tenon/extensions/compile.h>
#include <tenon/extensions/graph.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "runtime/discovery.hpp"
#include "runtime/host_services.hpp"

namespace tenon::testing {
namespace {

/// Never destroyed, as the host calls the plugin at exit.
struct StandIn {
  std::optional<FailurePlan> plan;
  int64_t calls = 0;
  bool has_struck = false;
  std::set<std::string> functions;
  std::map<std::string, int64_t> held;

  /// The plugin's own.
  detail::Plugin real;
  TenonCompileTable real_compiler{};
  TenonGraphTable real_graphs{};

  TenonCompileTable compiler{};
  TenonGraphTable graphs{};
};
StandIn& stand_in = *new StandIn;

TenonStatus planned(std::string_view name) {
  const std::optional<FailurePlan>& plan = stand_in.plan;
  if (!plan || (plan->allocations && !name.starts_with("allocate"))) {
    return TENON_OK;
  }
  stand_in.functions.emplace(name);
  const bool fails =
      stand_in.has_struck ? plan->lasts : name == plan->function && stand_in.calls++ == plan->first;
  if (!fails) {
    return TENON_OK;
  }
  stand_in.has_struck = true;
  return detail::host_services.fail(plan->allocations ? TENON_OUT_OF_MEMORY : TENON_FAILED,
                                    kPlannedFailure);
}

template <class... Args>
TenonStatus unless_planned(std::string_view name, TenonStatus (*real)(Args...), auto... args) {
  const TenonStatus status = planned(name);
  return status != TENON_OK ? status : real(args...);
}

TenonStatus counting(const char* kind, TenonStatus status) {
  stand_in.held[kind] += status == TENON_OK ? 1 : 0;
  return status;
}

// Each leaves an absent function absent.
#define REPLACE(table, function, ...)                                     \
  if ((table).function != nullptr) {                                      \
    (table).function = [](auto... args) { return __VA_ARGS__(args...); }; \
  }
#define FAIL_CALLS(table, own, function) \
  REPLACE(table, function,               \
          [](auto... all) { return unless_planned(#function, (own).function, all...); })
#define COUNT_CALLS(table, own, make, release, kind)                                             \
  REPLACE(table, make,                                                                           \
          [](auto... all) { return counting(kind, unless_planned(#make, (own).make, all...)); }) \
  REPLACE(table, release, [](auto... all) {                                                      \
    --stand_in.held[kind];                                                                       \
    (own).release(all...);                                                                       \
  })

void replace_runtime(TenonDeviceTable& device, TenonAllocatorTable& allocator) {
  if (std::getenv("EVERY_TENSOR_ALLOCATES") != nullptr) {
    device.describe = [](int32_t index, TenonDeviceInfo* info) {
      const TenonStatus status = stand_in.real.device.describe(index, info);
      info->flags |= TENON_DEVICE_UNCACHED;
      return status;
    };
  }
  COUNT_CALLS(device, stand_in.real.device, event_create, event_destroy, "events")
  FAIL_CALLS(device, stand_in.real.device, stream_create)
  FAIL_CALLS(device, stand_in.real.device, stream_wait_event)
  FAIL_CALLS(device, stand_in.real.device, stream_query)
  FAIL_CALLS(device, stand_in.real.device, event_record)
  FAIL_CALLS(device, stand_in.real.device, event_query)
  FAIL_CALLS(device, stand_in.real.device, event_synchronize)
  // As queued work that fails: the stream has finished all the same (STREAM-2).
  REPLACE(device, stream_synchronize, [](auto... all) {
    const TenonStatus status = stand_in.real.device.stream_synchronize(all...);
    return status != TENON_OK ? status : planned("stream_synchronize");
  })
  COUNT_CALLS(allocator, stand_in.real.allocator, allocate, release, "buffers")
  COUNT_CALLS(allocator, stand_in.real.allocator, allocate_pinned, release_pinned, "pinned")
  FAIL_CALLS(allocator, stand_in.real.allocator, upload)
  FAIL_CALLS(allocator, stand_in.real.allocator, download)
  FAIL_CALLS(allocator, stand_in.real.allocator, copy)
}

void replace_kernel(TenonKernel& kernel, TenonKernel& real) {
  static constexpr auto entry = [](const TenonCall* call) -> const TenonKernel& {
    return *static_cast<const TenonKernel*>(call->user_data);
  };
  static constexpr auto restored = [](const TenonCall* call) {
    TenonCall own = *call;
    own.user_data = entry(call).user_data;
    return own;
  };
  kernel.user_data = &real;
  kernel.run = [](const TenonCall* call) {
    const TenonCall own = restored(call);
    return unless_planned("run", entry(call).run, &own);
  };
  if (kernel.prepare != nullptr) {
    kernel.prepare = [](const TenonCall* call, void** plan) {
      const TenonCall own = restored(call);
      return unless_planned("prepare", entry(call).prepare, &own, plan);
    };
  }
}

void replace_extension(const TenonExtension*& extension) {
  if (extension->name == std::string_view(TENON_COMPILE_NAME)) {
    stand_in.compiler = stand_in.real_compiler =
        *reinterpret_cast<const TenonCompileTable*>(extension);
    stand_in.compiler.compile = [](TenonDevice* device, uint32_t count,
                                   const TenonFusedKernel* const* kernels, void** handles) {
      const TenonStatus status = unless_planned("compile", stand_in.real_compiler.compile, device,
                                                count, kernels, handles);
      if (status == TENON_OK) {
        stand_in.held["kernels"] += count - std::count(handles, handles + count, nullptr);
      }
      return status;
    };
    REPLACE(stand_in.compiler, release, [](auto... all) {
      --stand_in.held["kernels"];
      stand_in.real_compiler.release(all...);
    })
    FAIL_CALLS(stand_in.compiler, stand_in.real_compiler, run)
    extension = &stand_in.compiler.header;
  } else if (extension->name == std::string_view(TENON_GRAPH_NAME)) {
    stand_in.graphs = stand_in.real_graphs = *reinterpret_cast<const TenonGraphTable*>(extension);
    COUNT_CALLS(stand_in.graphs, stand_in.real_graphs, compile, release, "executables")
    FAIL_CALLS(stand_in.graphs, stand_in.real_graphs, claim)
    FAIL_CALLS(stand_in.graphs, stand_in.real_graphs, run)
    extension = &stand_in.graphs.header;
  }
}

#undef COUNT_CALLS
#undef FAIL_CALLS
#undef REPLACE

}  // namespace

Device device_with_failing_calls() {
  static const Device device = [] {
    auto& plugin = const_cast<detail::Plugin&>(detail::selected_backend().plugin);
    stand_in.real = plugin;
    replace_runtime(plugin.device, plugin.allocator);
    for (size_t i = 0; i < plugin.kernels.size(); ++i) {
      replace_kernel(plugin.kernels[i], stand_in.real.kernels[i]);
    }
    std::ranges::for_each(plugin.extensions, replace_extension);
    return default_device();
  }();
  return device;
}

std::map<std::string, int64_t> held_from_plugin() {
  std::map<std::string, int64_t> held = stand_in.held;
  std::erase_if(held, [](const auto& entry) { return entry.second == 0; });
  return held;
}

Failing::Failing(FailurePlan plan) {
  stand_in.plan = std::move(plan);
  stand_in.calls = 0;
  stand_in.has_struck = false;
  stand_in.functions.clear();
}

Failing::~Failing() { stand_in.plan.reset(); }

bool Failing::has_struck() { return stand_in.has_struck; }

std::set<std::string> Failing::functions() { return stand_in.functions; }

}  // namespace tenon::testing
