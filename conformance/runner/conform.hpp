#pragma once

#include <string>
#include <vector>

#include "reports/publisher.hpp"

namespace tenon::conformance {

inline constexpr double kDefaultTimeout = 60;

/// Times are in seconds. An empty path is not asked for.
struct ConformOptions {
  Plan plan;
  ReportOptions reports;
  /// Reports that take the place of `plan`: one to go on with, and one whose failures to run.
  std::string resume;
  std::string rerun_failed;

  bool list = false;
  /// A folder to write the cases' operands into, instead of running them.
  std::string export_to;

  bool fail_fast = false;
  /// 0: one for each processor.
  int jobs = 0;
  /// For a small case.
  double timeout = kDefaultTimeout;
  /// 0: none.
  double budget = 0;
  /// For diagnosing all failures together.
  double shrink = 20;
  /// A folder for the failures' operands.
  std::string artifacts;
  /// GoogleTest's own: --gtest_filter=... and so on.
  std::vector<std::string> gtest_flags;
};

/// Checks the selected backend, once per process, and returns the exit status. Throws SetupError.
int conform(ConformOptions options);

}  // namespace tenon::conformance
