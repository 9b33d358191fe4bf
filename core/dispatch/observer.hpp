// Where core/observe looks in: below every layer, so that no mode and no entry point hides a call.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <string_view>

#include "dispatch/job.hpp"

namespace tenon::detail {

class Observer {
 public:
  /// These stand in for execute and launch, and pass the call on to their unobserved forms.
  virtual void execute(const Call& call) = 0;
  virtual bool launch(const TenonKernel& kernel, const Job& job) = 0;
  /// Stands in for `step`, a node's turn in a backward pass.
  virtual void backward(std::string node, const std::function<void()>& step) = 0;
  /// Likewise for a fused kernel or a plugin's subgraph.
  virtual void compiled(std::string name, const std::function<void()>& step) = 0;

  /// The call in progress has been adapted or decomposed, or needs the host. A core op has no job.
  virtual void routed(Route route, const Job* job) = 0;
  /// A kernel has declined it.
  virtual void declined(std::string_view reason) = 0;

 protected:
  ~Observer() = default;
};

/// Null while nothing observes. It is the process's and not a thread's, as a callback must reach
/// the threads that run already. What it points at is never destroyed.
extern constinit std::atomic<Observer*> installed_observer;

inline Observer* observer() { return installed_observer.load(std::memory_order_acquire); }

/// While it is set, the observer passes this thread's calls on unseen. Core sets it around ops that
/// run under a lock which a callback might need.
extern constinit thread_local bool is_unobserved;

void execute_unobserved(const Call& call);

}  // namespace tenon::detail
