// The choice among the four routes.
#include <mutex>
#include <string>
#include <tenon/fallback.hpp>
#include <unordered_set>

#include "dispatch/declared_op.hpp"
#include "dispatch/determinism.hpp"
#include "dispatch/dispatch.hpp"
#include "dispatch/launch.hpp"
#include "dispatch/transfer.hpp"
#include "runtime/forking.hpp"

namespace tenon::detail {
namespace {

/// Ends the trial of a route, one of whose pieces would have to run on the host. It never leaves
/// this file.
struct LeavesDevice {};

/// The kinds of call whose trial has failed for want of a kernel, which skip it from then on.
class FailedTrials {
 public:
  /// All that the outcome may depend on, but sizes.
  static std::string key_of(const Job& job, Route route) {
    std::string key = fmt::format("{} {} {} {} {}", fmt::ptr(&job.device), job.call.op.id,
                                  static_cast<int>(route), job.dtype, job.in_place);
    const auto describe = [&](const Tensor& operand) {
      if (!operand.defined() || is_number(operand)) {
        key += operand.defined() ? '#' : '-';
        return;
      }
      key += {static_cast<char>(operand.dtype()), static_cast<char>(operand.dim()),
              operand.is_contiguous() ? 'c' : (is_dense(operand) ? 'd' : 's'),
              impl(operand).offset == 0 ? '0' : '+'};
    };
    std::ranges::for_each(job.call.inputs, describe);
    std::ranges::for_each(job.call.outputs, [&](const Tensor* output) { describe(*output); });
    for (const Attr& attr : job.call.attrs) {
      key += attr.kind() == TENON_ATTR_FLOAT ? "" : to_string(attr.list());
    }
    return key;
  }

  bool has(const Job& job, Route route) {
    if (!any_.load(std::memory_order_relaxed)) {
      return false;
    }
    const std::string key = key_of(job, route);
    const std::scoped_lock lock(mutex_);
    return keys_.contains(key);
  }

  void add(const Job& job, Route route) {
    const std::scoped_lock lock(mutex_);
    if (keys_.size() >= kCapacity) {
      keys_.clear();
    }
    keys_.insert(key_of(job, route));
    any_ = true;
  }

 private:
  static constexpr size_t kCapacity = 4096;
  std::atomic<bool> any_ = false;
  ProcessMutex mutex_;
  std::unordered_set<std::string> keys_;
};

FailedTrials& failed_trials() {
  static auto* const instance = new FailedTrials;
  return *instance;
}

void note(Route route) { thread_state.worst_route = std::max(thread_state.worst_route, route); }

void tell_observer(Route route, const Job& job) {
  if (Observer* const watching = observer()) {
    watching->routed(route, &job);
  }
}

/// Runs a route that is made of other calls, as long as each of them stays on the device.
bool on_trial(Route route, bool (*run)(const Job&), const Job& job) {
  // Sizes are not in the key, so a call is never refused on the memory's word alone.
  if (fallback_policy() != FallbackPolicy::error && failed_trials().has(job, route)) {
    return false;
  }
  const uint64_t declines_before = decline_count();
  try {
    const ScopedValue trial(thread_state.must_stay_on_device, true);
    if (run(job)) {
      note(route);
      tell_observer(route, job);
      return true;
    }
  } catch (const LeavesDevice&) {
    if (decline_count() == declines_before) {
      failed_trials().add(job, route);
    }
  } catch (const TypeError&) {
    // The call's own dtypes were checked, so the device lacks one that a piece needs.
    failed_trials().add(job, route);
  }
  return false;
}

}  // namespace

void route(const Job& job) {
  if (Recorder* const recording = recorder()) [[unlikely]] {
    recording->route(job);
    return;
  }
  if (run_native(job)) [[likely]] {
    return;
  }
  const Call& call = job.call;
  if (call.op.id == TENON_OP_COPY && try_copying_bytes(call.out(), call.in(0))) {
    return;
  }
  if (on_trial(Route::adapted, run_adapted, job) ||
      on_trial(Route::decomposed, run_decomposed, job)) {
    return;
  }
  const auto run_any_kernel = [](const Job& same) {
    return run_native(same) || on_trial(Route::adapted, run_adapted, same);
  };
  if (run_with_warning(job, run_any_kernel)) {
    return;
  }
  if (call.op.kind == OpKind::vendor) {
    // The host lacks the op, but can still make the copies that its kernel needs.
    if (!run_adapted(job)) {
      refuse_vendor_op(job);
    }
    tell_observer(Route::adapted, job);
    note(Route::adapted);
    return;
  }
  tell_observer(Route::host, job);
  if (thread_state.must_stay_on_device) {
    throw LeavesDevice();
  }
  note(Route::host);
  run_on_host(job);
}

std::string_view to_string(Route route) {
  constexpr std::array names = {"native", "adapted", "decomposed", "host"};
  return names[static_cast<size_t>(route)];
}

}  // namespace tenon::detail
