// The observer of dispatch: it turns calls into activities.
#include "observe/activity.hpp"

#include <cxxabi.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

#include "dispatch/dispatch.hpp"
#include "dispatch/launch.hpp"
#include "observe/session.hpp"
#include "runtime/log.hpp"
#include "runtime/message_of.hpp"

namespace tenon::detail {
namespace {

constinit thread_local int known_thread_number = 0;

int thread_number() {
  if (known_thread_number == 0) {
    known_thread_number = static_cast<int>(syscall(SYS_gettid));
  }
  return known_thread_number;
}

void log_dropped(const std::exception_ptr& thrown) {
  log_line(TENON_LOG_ERROR, "a callback failed where that cannot be thrown: " + message_of(thrown));
}

template <class Tell>
void tell(std::exception_ptr& thrown, Tell listener) {
  try {
    const Aside aside;
    listener();
  } catch (const abi::__forced_unwind&) {
    throw;  // The thread is being ended.
  } catch (...) {
    if (thrown) {
      log_dropped(std::current_exception());
    } else {
      thrown = std::current_exception();
    }
  }
}

/// Where the call will run, if it is not refused. For a copy between devices, the one that is not
/// the host.
DeviceState* device_of(const Call& call) {
  DeviceState* found = nullptr;
  const auto consider = [&](const Tensor& operand) {
    DeviceState* const own = operand.defined() ? impl(operand).device : nullptr;
    if (own != nullptr && own != found && (found == nullptr || found == &host_device().state())) {
      found = own;
    }
  };
  std::ranges::for_each(call.inputs, consider);
  std::ranges::for_each(call.outputs, [&](const Tensor* output) { consider(*output); });
  return found != nullptr ? found : &default_device().state();
}

struct OpInProgress {
  OpInProgress* outer;
  /// What a listener has thrown. It waits for the outermost op, so that it leaves no route half
  /// done, and no trial takes it for a piece's failure.
  std::exception_ptr& thrown;
  Audience audience;
};

constinit thread_local OpInProgress* innermost_op = nullptr;

struct OpenRanges {
  std::mutex mutex;
  /// Of all threads, in the order of their begins.
  std::vector<const Activity*> all;
};

OpenRanges& open_ranges() {
  static auto* const instance = new OpenRanges;
  return *instance;
}

class Watcher final : public Observer {
 public:
  void execute(const Call& call) override {
    start_session();
    // Few composites come this way, so none is reported: only the ops that they call.
    if (is_unobserved || call.op.kind == OpKind::composite) {
      execute_unobserved(call);
      return;
    }
    std::exception_ptr thrown;
    OpInProgress* const outer = innermost_op;
    OpInProgress op{outer, outer != nullptr ? outer->thrown : thrown, {}};
    const ScopedValue inside(innermost_op, &op);
    Activity& activity = op.audience.activity;
    activity.name = call.op.name;
    activity.call = &call;
    activity.depth = outer != nullptr ? outer->audience.activity.depth + 1 : 0;

    op.audience.begin(op.thrown);
    const bool refused = thrown != nullptr;
    try {
      if (!refused) {
        execute_unobserved(call);
      }
    } catch (...) {
      op.audience.end(true, op.thrown);
      if (thrown) {
        log_dropped(thrown);
      }
      throw;
    }
    op.audience.end(refused, op.thrown);
    if (thrown) {
      std::rethrow_exception(thrown);
    }
  }

  bool launch(const TenonKernel& kernel, const Job& job) override {
    Comparison* const comparison = is_unobserved ? nullptr : session_comparison();
    return comparison != nullptr ? comparison->launch(kernel, job) : launch_unobserved(kernel, job);
  }

  void backward(std::string node, const std::function<void()>& step) override {
    in_range(std::move(node), profiler::Scope::backward, step);
  }

  void compiled(std::string name, const std::function<void()>& step) override {
    if (Comparison* const comparison = is_unobserved ? nullptr : session_comparison()) {
      comparison->pass_over_compiled();
    }
    in_range(std::move(name), profiler::Scope::user, step);
  }

  static void in_range(std::string name, profiler::Scope scope, const std::function<void()>& step) {
    if (is_unobserved) {
      step();
      return;
    }
    Range range(std::move(name), scope);
    try {
      step();
    } catch (...) {
      range.end_quietly(true);
      throw;
    }
    range.end(false);
  }

  void routed(Route route, const Job* job) override {
    // After a fallback, the host's own route follows.
    if (!is_unobserved && innermost_op != nullptr &&
        route > innermost_op->audience.activity.route) {
      innermost_op->audience.activity.route = route;
      if (job != nullptr) {
        innermost_op->audience.routed(*job);
      }
    }
  }

  void declined(std::string_view reason) override {
    if (!is_unobserved && innermost_op != nullptr) {
      innermost_op->audience.activity.declined = reason;
    }
  }
};

constinit Watcher watcher;

}  // namespace

std::string_view Activity::route_name() const {
  return call->op.kind == OpKind::core && route == Route::native ? "core" : to_string(route);
}

void Audience::begin(std::exception_ptr& thrown) {
  static std::atomic<uint64_t> last_id = 0;
  std::vector<std::shared_ptr<Listener>> chosen = choose_listeners();
  if (chosen.empty()) {
    return;
  }
  activity.id = ++last_id;
  if (activity.call != nullptr) {
    activity.thread = thread_number();
    activity.device = device_of(*activity.call);
  }
  listeners_.reserve(chosen.size());
  for (std::shared_ptr<Listener>& listener : chosen) {
    tell(thrown, [&] {
      Listener::State state = listener->begin(activity);
      listeners_.emplace_back(std::move(listener), std::move(state));
    });
  }
}

void Audience::routed(const Job& job) const {
  for (const auto& [listener, state] : listeners_) {
    listener->routed(activity, job, state);
  }
}

void Audience::end(bool failed, std::exception_ptr& thrown) {
  activity.failed = failed;
  for (; !listeners_.empty(); listeners_.pop_back()) {
    if (const auto& last = listeners_.back(); !last.first->silenced) {
      tell(thrown, [&] { last.first->end(activity, last.second); });
    }
  }
}

Range::Range(std::string name, profiler::Scope scope) : name_(std::move(name)) {
  start_session();
  Activity& activity = audience_.activity;
  activity.name = name_;
  activity.scope = scope;
  activity.thread = thread_number();
  std::exception_ptr thrown;
  audience_.begin(thrown);
  if (thrown) {
    audience_.end(true, thrown);
    std::rethrow_exception(thrown);
  }
  const std::scoped_lock lock(open_ranges().mutex);
  open_ranges().all.push_back(&activity);
}

void Range::end(bool failed) {
  Activity& activity = audience_.activity;
  {
    const std::scoped_lock lock(open_ranges().mutex);
    std::vector<const Activity*>& all = open_ranges().all;
    const auto later = all.erase(std::ranges::find(all, &activity));
    activity.nests = activity.thread == thread_number() &&
                     std::ranges::count(later, all.end(), activity.thread, &Activity::thread) == 0;
  }
  std::exception_ptr thrown;
  audience_.end(failed, thrown);
  if (thrown) {
    std::rethrow_exception(thrown);
  }
}

void Range::end_quietly(bool failed) {
  try {
    end(failed);
  } catch (const abi::__forced_unwind&) {
    throw;
  } catch (...) {
    log_dropped(std::current_exception());
  }
}

std::vector<std::string> enclosing_names() {
  std::vector<std::string> names;
  const std::scoped_lock lock(open_ranges().mutex);
  for (const Activity* range : open_ranges().all) {
    if (range->thread == thread_number()) {
      names.emplace_back(range->name);
    }
  }
  const auto ranges = std::ssize(names);
  for (const OpInProgress* op = innermost_op; op != nullptr; op = op->outer) {
    names.emplace(names.begin() + ranges, op->audience.activity.name);
  }
  return names;
}

void count_reasons_to_observe(int change) {
  static SpinLock mutex;
  static int reasons = 0;
  const std::scoped_lock lock(mutex);
  reasons += change;
  installed_observer.store(reasons > 0 ? &watcher : nullptr, std::memory_order_release);
}

void guard_ranges_against_forks() {
  const auto unlock = [] { open_ranges().mutex.unlock(); };
  pthread_atfork([] { open_ranges().mutex.lock(); }, unlock, unlock);
}

void forget_thread_numbers() { known_thread_number = 0; }

}  // namespace tenon::detail
