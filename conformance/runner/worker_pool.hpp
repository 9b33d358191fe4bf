// Runs cases in worker processes. One that crashes or hangs fails its case and is replaced.
#pragma once

#include <deque>
#include <memory>
#include <unordered_map>

#include "cases/case.hpp"
#include "runner/child_process.hpp"

namespace tenon::conformance {

class WorkerPool {
 public:
  /// `jobs` of 0 means one for each processor, up to 8. `timeout` is for each case.
  WorkerPool(int jobs, Seconds timeout);

  /// The case must outlive the pool.
  void submit(const Case& c) { waiting_.push_back(&c); }

  /// Keeps all workers busy until this case is done. Runs it if it was not submitted.
  Result wait_for(const Case& c);

  /// For a case that has failed: those that its worker process had run before it.
  std::vector<const Case*> ran_before(const Case& c) const;

  /// Lets the workers exit. Says what went wrong if one did not do so cleanly.
  std::optional<std::string> finish();

 private:
  using History = std::shared_ptr<std::vector<const Case*>>;

  struct Worker {
    std::unique_ptr<ChildProcess> process;
    /// Sent and not answered. The first is running, and the others spare it a wait.
    std::deque<const Case*> cases;
    /// Answered by this process.
    History history;
    Clock::time_point deadline;
    /// Whether its process has been given a case that needs the device closed, or any other.
    std::optional<bool> for_closed_device;
  };

  void feed(Worker& worker);
  void collect(Worker& worker);
  void abandon(Worker& worker, std::string message, bool timed_out = false);
  void record(Worker& worker, Result result);
  void retire(Worker& worker);

  Seconds timeout_;
  std::vector<Worker> workers_;
  std::deque<const Case*> waiting_;
  std::unordered_map<const Case*, Result> done_;
  /// For each failure: its worker's history, and how long that was then.
  std::unordered_map<const Case*, std::pair<History, ptrdiff_t>> before_failure_;
  std::optional<std::string> exit_failure_;
};

}  // namespace tenon::conformance
