// What has changed since an earlier report.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reports/report.hpp"

namespace tenon::conformance {

struct Regression {
  std::string name;
  /// Nothing if that report does not have the case.
  std::optional<Grade> before;
  std::optional<Grade> now;

  /// "NAME: was passed, now failed"
  std::string describe() const;
};

struct Comparison {
  std::vector<Regression> regressions;
  /// Cases that failed in the baseline and pass now.
  int64_t mended = 0;
  /// Cases that the two have in common.
  int64_t shared = 0;
  /// Passes of the baseline that this run says nothing about.
  int64_t unchecked = 0;

  std::string describe() const;
};

Comparison compare_with(const Report& baseline, const Report& report);

}  // namespace tenon::conformance
