// What is told of each op and range: the program's callbacks, the profile, and `tenon run`.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <string>
#include <tenon/profiler.hpp>
#include <vector>

#include "dispatch/observer.hpp"

namespace tenon::detail {

/// An op or a range, from its begin to its end.
struct Activity {
  std::string_view name;
  profiler::Scope scope = profiler::Scope::op;
  uint64_t id = 0;
  /// The kernel's number of the thread that began it.
  int thread = 0;
  bool failed = false;
  /// Whether a range ends on its own thread, and after all that began inside it.
  bool nests = true;

  // Of an op.
  const Call* call = nullptr;
  DeviceState* device = nullptr;
  int depth = 0;
  /// Its own, whatever those of its pieces.
  Route route = Route::native;
  /// The reason of the last kernel that declined it.
  std::string declined;

  std::string_view route_name() const;
};

class Listener {
 public:
  /// What it keeps from an activity's begin to its end.
  using State = std::shared_ptr<void>;

  virtual ~Listener() = default;
  virtual State begin(const Activity& activity) = 0;
  /// An op has found that it is not native. It calls no op, and throws nothing.
  virtual void routed(const Activity& /*activity*/, const Job& /*job*/, const State& /*state*/) {}
  virtual void end(const Activity& activity, const State& state) = 0;

  /// Once set, it hears nothing more, not even the ends of what has begun.
  std::atomic<bool> silenced = false;
};

enum class Threads : uint8_t { all, this_one };

HookHandle add_listener(std::shared_ptr<Listener> listener, Threads threads = Threads::all,
                        double probability = 1);

/// Draws those that hear this thread's next activity.
std::vector<std::shared_ptr<Listener>> choose_listeners();

/// Has a fork wait until no thread is in the list, so that the child can use it.
void guard_listeners_against_forks();

/// The observer is installed while there is at least one reason for it.
void count_reasons_to_observe(int change);

/// Sets aside the call in progress for a scope, so that other ops can run in the middle of it:
/// below all layers, outside any trial, and unobserved.
struct Aside {
  ScopedValue<ThreadState> state{thread_state, {.layers = 0, .inference = thread_state.inference}};
  ScopedValue<bool> unobserved{is_unobserved, true};
};

}  // namespace tenon::detail
