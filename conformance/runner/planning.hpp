// From a plan to the cases to run.
#pragma once

#include "reports/report.hpp"

namespace tenon::conformance {

/// The cases of the report's plan and shard, in the order of `--case` or else the catalogue's.
/// Notes in the report how many all shards have, and each profile. Throws SetupError.
std::vector<Case> plan_cases(const BackendInfo& backend, Report& report);

struct Rerun {
  Plan plan;
  /// Whether a failure needs earlier cases to have run in its own worker.
  bool in_one_worker = false;
};

/// What failed or was barred in the stored report, with the cases that those failures need. Throws
/// SetupError if there is none.
Rerun plan_of_failures(const BackendInfo& backend, const std::string& path);

}  // namespace tenon::conformance
