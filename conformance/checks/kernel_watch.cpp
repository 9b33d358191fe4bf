#include "checks/kernel_watch.hpp"

#include <vector>

#include "cases/numerics.hpp"
#include "checks/whereabouts.hpp"
#include "runtime/discovery.hpp"

namespace tenon::conformance {
namespace {

thread_local KernelWatch* active_watch = nullptr;

const TenonKernel* given_kernels;
decltype(TenonAllocatorTable::upload) given_upload;
decltype(TenonDeviceTable::stream_synchronize) given_synchronize;

TenonStatus noted(TenonStatus status) {
  if (active_watch != nullptr && status == TENON_DOES_NOT_FIT) {
    active_watch->met_unfit_value = true;
  }
  return status;
}

/// A watched entry's `user_data` is the entry as the plugin gave it.
const TenonKernel& restore(TenonCall& call) {
  const auto& kernel = *static_cast<const TenonKernel*>(call.user_data);
  call.user_data = kernel.user_data;
  return kernel;
}

bool admit(const TenonCall& watched) {
  const ptrdiff_t entry = static_cast<const TenonKernel*>(watched.user_data) - given_kernels;
  return whereabouts().admit(watched.op, {static_cast<int32_t>(entry), watched.dtype});
}

TenonStatus prepare(const TenonCall* watched, void** plan) {
  if (!admit(*watched)) {
    return TENON_FAILED;
  }
  const Inside inside(kInPrepare);
  TenonCall call = *watched;
  const TenonStatus status = restore(call).prepare(&call, plan);
  if (active_watch != nullptr && call.op == active_watch->op && status == TENON_DECLINED) {
    active_watch->own_declined = true;
  }
  return status;
}

TenonStatus run(const TenonCall* watched) {
  if (!admit(*watched)) {
    return TENON_FAILED;
  }
  const Inside inside(kInRun);
  TenonCall call = *watched;
  const TenonStatus status = noted(restore(call).run(&call));
  if (active_watch != nullptr) {
    active_watch->any_ran |= status != TENON_DECLINED;
    active_watch->inexact |= inexact_in(*detail::find_op(call.op), static_cast<DType>(call.dtype));
    if (call.op == active_watch->op) {
      (status == TENON_DECLINED ? active_watch->own_declined : active_watch->own_ran) = true;
    }
  }
  return status;
}

}  // namespace

void watch_kernels() {
  // Never destroyed, like the plugin. The pointer is kept, or a leak checker would report it.
  [[gnu::used]] static const auto* const given = [] {
    auto& plugin = const_cast<detail::Plugin&>(detail::selected_backend().plugin);
    trace_tables(plugin);
    given_upload = plugin.allocator.upload;
    plugin.allocator.upload = [](auto... arguments) { return noted(given_upload(arguments...)); };
    if (given_synchronize = plugin.device.stream_synchronize; given_synchronize != nullptr) {
      plugin.device.stream_synchronize = [](auto... arguments) {
        return noted(given_synchronize(arguments...));
      };
    }
    std::vector<TenonKernel>& kernels = plugin.kernels;
    auto* originals = new std::vector<TenonKernel>(kernels);
    given_kernels = originals->data();
    for (size_t i = 0; i < kernels.size(); ++i) {
      kernels[i].user_data = &(*originals)[i];
      kernels[i].run = run;
      kernels[i].prepare = kernels[i].prepare != nullptr ? prepare : nullptr;
    }
    return originals;
  }();
}

KernelWatch::KernelWatch(uint32_t watched_op) : op(watched_op) { active_watch = this; }

KernelWatch::~KernelWatch() { active_watch = nullptr; }

}  // namespace tenon::conformance
