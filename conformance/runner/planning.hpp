// From a plan to the cases to run.
#pragma once

#include "reports/report.hpp"

namespace tenon::conformance {

/// The cases of the report's plan and shard, in the order of `--case` or else the catalogue's.
/// Notes in the report how many all shards have, and each profile. Throws SetupError.
std::vector<Case> plan_cases(const BackendInfo& backend, Report& report);

/// The plan that runs what failed in the stored report. Throws SetupError if nothing did.
Plan plan_of_failures(const std::string& path);

}  // namespace tenon::conformance
