// What `tenon conform` prints: progress on standard error, and the rest on standard output.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cases/backend_info.hpp"
#include "runner/child_process.hpp"
#include "runner/reproduce.hpp"
#include "runner/routes.hpp"

namespace tenon::conformance {

class Report {
 public:
  /// `rerun` is the command that reruns a case, but for its `--case`.
  Report(const BackendInfo& backend, std::string rerun);

  void start(size_t cases);
  /// The case must outlive the report.
  void add(const Case& c, const Result& result);
  /// A failure that belongs to no case.
  void add_exit_failure(const std::string& message);
  /// Prints the failures, the tables and the last line. Returns whether the run is a success.
  /// Asks `reproduce` about each failure that it shows.
  bool finish(const std::function<Reproduction(const Case&, const Result&)>& reproduce);

 private:
  /// By Outcome.
  using Counts = std::array<int64_t, 4>;

  struct Failures {
    std::string subject;
    std::vector<std::pair<const Case*, Result>> shown;
    int64_t count = 0;
  };

  int64_t total(Outcome outcome) const;
  std::string summary() const;
  void show_progress();
  Failures& failures_of(const std::string& subject);

  const BackendInfo& backend_;
  std::string rerun_;
  bool live_;
  size_t planned_ = 0;
  size_t done_ = 0;
  /// Passes in which the device did nothing that the case is about.
  int64_t idle_passes_ = 0;
  std::optional<std::string> exit_failure_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
  std::map<Tier, Counts> counts_;
  std::map<std::string, int64_t> skips_;
  std::vector<Failures> failures_;
  Routes routes_;
};

/// The message, and one line for each operand.
std::string describe_failure(const Case& c, const Result& result);

}  // namespace tenon::conformance
