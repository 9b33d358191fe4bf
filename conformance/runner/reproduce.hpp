// How to see a failure again.
#pragma once

#include <string>
#include <vector>

#include "cases/case.hpp"
#include "runner/child_process.hpp"

namespace tenon::conformance {

struct Reproduction {
  /// For `tenon conform`, as a shell reads them.
  std::string flags;
  /// Empty if the case fails alone.
  std::string note;
};

/// Tries the failed case in fresh workers: alone, and then after as few of `earlier` as make it
/// fail. It stops looking for fewer at `deadline`. All cases lie in one array, in the catalog's
/// order.
Reproduction reproduce(const Case& c, const Result& result, std::vector<const Case*> earlier,
                       Seconds timeout, Clock::time_point deadline);

}  // namespace tenon::conformance
