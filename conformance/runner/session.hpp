// Runs cases into a report, until they are done or something ends the run.
#pragma once

#include <list>

#include "reports/terminal.hpp"
#include "runner/conform.hpp"
#include "runner/worker_pool.hpp"

namespace tenon::conformance {

class Session {
 public:
  /// All three must outlive it.
  Session(const ConformOptions& options, const Publisher& publisher, Report& report);

  /// Passes over those that had run before it was resumed. The cases must outlive this.
  void run(const Cases& cases);
  void fuzz(const Fuzzer& fuzzer);

  /// Ends the workers, diagnoses one failure of each cause, and says in the report how it ended.
  void finish();

 private:
  /// Returns whether the case is a failure that no waiver matches.
  bool note(const Case& c, const Answer& answer);
  void count_timeouts(const Answer& answer);
  std::optional<Ending> reason_to_stop(bool failed) const;
  void run_batch(const Cases& cases, Progress& progress);
  void end_workers();
  void update_time();
  void checkpoint_if_due();
  void diagnose();

  const ConformOptions& options_;
  const Publisher& publisher_;
  Report& report_;
  WorkerPool pool_;
  const bool resumes_;
  const double earlier_seconds_;
  const Clock::time_point started_ = Clock::now();
  Clock::time_point next_checkpoint_;
  std::optional<Ending> stopped_;
  int timeouts_in_a_row_ = 0;
  KernelKey last_hung_;
  /// By name.
  std::map<std::string, std::pair<const Case*, Answer>> failures_;
  /// The batches of drawn cases that `failures_` points into.
  std::list<std::vector<Case>> drawn_;
};

}  // namespace tenon::conformance
