#pragma once

#include "runner/conform.hpp"

namespace tenon::conformance {

/// Whether a launcher has started this process with others.
bool is_one_of_many_ranks();

/// Checks the selected backend's collectives, in this process. All ranks call it, and return the
/// same exit status. Rank 0 reports. Throws SetupError.
int conform_as_rank(const ConformOptions& options);

}  // namespace tenon::conformance
