// Runs cases in worker processes. One that crashes or hangs fails its case and is replaced.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>

#include "cases/case.hpp"
#include "runner/child_roles.hpp"

namespace tenon::conformance {

using Cases = std::vector<const Case*>;

/// How the message of a case that timed out starts.
inline constexpr std::string_view kTimeoutMessage = "no result within the time-out";

/// The cases that a worker process had run before some case.
struct History {
  std::shared_ptr<const Cases> all;
  ptrdiff_t length = 0;

  Cases cases() const { return all ? Cases(all->begin(), all->begin() + length) : Cases(); }
};

struct Answer : Result {
  History before;
  /// The kernel that a time-out is held against, if one is.
  KernelKey hung;
};

class WorkerPool {
 public:
  /// `jobs` of 0 means one for each processor, up to 8. `timeout` is for a small case. `role` is
  /// the workers' arguments.
  WorkerPool(int jobs, Seconds timeout, std::vector<std::string> role = {kWorkerRole});

  /// The case must last until it is answered, or until finish().
  void submit(const Case& c) { waiting_.push_back(&c); }

  /// Keeps all workers busy until this submitted case is done. Gives nothing if `until` or an
  /// interrupt comes first.
  std::optional<Answer> wait_for(const Case& c, Clock::time_point until = Clock::time_point::max());
  /// Without waiting.
  std::optional<Answer> take_if_done(const Case& c);

  /// The case that each busy worker is in.
  Cases running();

  /// Drops the cases that are left, and lets the workers exit. Says what went wrong if one did not
  /// do so cleanly. Later cases get new workers.
  std::optional<std::string> finish();

  /// What each worker had run whose exit an interrupt did not wait for.
  std::vector<Cases> take_unseen_exits() { return std::exchange(unseen_exits_, {}); }

 private:
  struct Worker {
    std::unique_ptr<ChildProcess> process;
    /// Sent and not answered. The first is running, and the others spare it a wait.
    std::deque<const Case*> cases;
    /// Answered by this process.
    std::shared_ptr<Cases> history;
    Clock::time_point deadline;
    /// Whether its process has been given a case that needs the device closed, or any other.
    std::optional<bool> for_closed_device;
  };

  Seconds timeout_of(const Case& c) const;
  bool runs_a_giant() const;
  void bar_hung_kernels(const Worker& worker) const;
  void feed(Worker& worker);
  void collect(Worker& worker);
  void time_out(Worker& worker);
  void abandon(Worker& worker, Result result);
  void record(Worker& worker, Result result);
  void retire(Worker& worker);

  Seconds timeout_;
  std::vector<std::string> role_;
  std::vector<Worker> workers_;
  std::deque<const Case*> waiting_;
  std::unordered_map<const Case*, Answer> done_;
  std::map<KernelKey, int> hangs_;
  std::optional<std::string> exit_failure_;
  std::vector<Cases> unseen_exits_;
};

}  // namespace tenon::conformance
