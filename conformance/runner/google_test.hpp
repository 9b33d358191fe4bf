// Each case is a GoogleTest test, so its filter, shards, repeats and output files work.
#pragma once

#include <functional>

#include "reports/report.hpp"
#include "runner/worker_pool.hpp"

namespace tenon::conformance {

struct GoogleTestFlags {
  bool fail_fast;
  /// GoogleTest lists the tests itself, and runs none.
  bool lists;
};

/// Once per process. Throws SetupError.
GoogleTestFlags initialise_google_test(std::vector<std::string> flags);

/// For each repeat, gives `run` the cases that GoogleTest chose, in their own order unless it
/// shuffles them. Each test then ends as its record in `report` says. Throws SetupError.
void run_as_google_tests(const std::vector<Case>& cases,
                         const std::function<void(const Cases&)>& run, const Report& report);

}  // namespace tenon::conformance
