#pragma once

#include <string>
#include <vector>

#include "cases/catalog.hpp"

namespace tenon::conformance {

inline constexpr double kDefaultTimeout = 60;

struct ConformOptions {
  Selection selection;
  bool list = false;
  bool fail_fast = false;
  /// 0: one for each processor.
  int jobs = 0;
  /// For each case, in seconds.
  double timeout = kDefaultTimeout;
  /// GoogleTest's own: --gtest_filter=... and so on.
  std::vector<std::string> gtest_flags;
};

/// Checks the selected backend, once per process. Returns 0, or 1 if a check failed or none was
/// made. Throws SetupError.
int conform(const ConformOptions& options);

}  // namespace tenon::conformance
