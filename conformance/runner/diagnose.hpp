// More runs of a failed case, in fresh workers, to find how to see it again and what it needs.
#pragma once

#include "reports/report.hpp"
#include "runner/worker_pool.hpp"

namespace tenon::conformance {

/// This program, with the TENON_* variables that are set, as a shell reads it.
/// A `launcher`, which ends in a space, comes between the variables and the program.
std::string tenon_command(std::string_view launcher = "");

class Diagnostician {
 public:
  /// `rerun` is as Report::command. Files go into `folder`, or if that is empty into a new
  /// temporary one, which is left for the user.
  Diagnostician(std::string rerun, Seconds timeout, std::string folder);

  /// At `deadline` it makes do with what it has found.
  Diagnosis diagnose(const Case& c, const Answer& answer, Clock::time_point deadline);

 private:
  /// In a fresh worker. Nothing if the deadline comes first.
  std::optional<Answer> run_after(const Cases& earlier, const Case& c) const;
  bool fails_after(const Cases& earlier, const Case& c) const;
  Cases fewest_of(Cases earlier, const Case& c) const;
  void blame_history(const Case& c, Cases earlier, Diagnosis& found);
  void blame_chance(const Case& c, Diagnosis& found) const;
  Case find_smallest(const Case& c, const Result& result, Diagnosis& found) const;
  void save(const Case& c, Diagnosis& found);
  std::string case_list(const Cases& cases);
  const std::string& folder();

  std::string rerun_;
  Seconds timeout_;
  std::string folder_;
  Clock::time_point deadline_;
};

}  // namespace tenon::conformance
