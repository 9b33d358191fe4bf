// The extension "tenon.graph", against the same device's eager results. Its cases are in the model
// tier, as they are whole programs that stand on the kernels.
#pragma once

#include <string_view>
#include <vector>

#include "cases/backend_info.hpp"
#include "cases/case.hpp"

namespace tenon::conformance {

inline constexpr std::string_view kSubgraphs = "subgraphs";

/// Named model.subgraphs.DTYPE.VARIATION. None for a plugin without the extension.
std::vector<Case> subgraph_cases(const BackendInfo& backend, uint64_t seed);

void check_subgraphs(const Case& c);

}  // namespace tenon::conformance
