// Declarations that the ABI allows, but that their author is unlikely to have meant.
#pragma once

#include <string>
#include <vector>

#include "cases/backend_info.hpp"

namespace tenon::conformance {

/// A sentence or two for each kind of kernel entry that can never run, and for each set of dtypes
/// that looks like a bare dtype.
std::vector<std::string> doubts_about(const BackendInfo& backend);

/// Prints those to standard error.
void warn_of_doubts(const BackendInfo& backend);

}  // namespace tenon::conformance
