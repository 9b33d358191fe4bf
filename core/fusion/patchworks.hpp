#pragma once

#include "graph/graph.hpp"

namespace tenon::detail {

/// The gradient of a slice is zeros with one part copied in, and those of the slices of one tensor
/// are then added up. This has such parts written side by side into one buffer, and drops the zeros
/// if the parts leave none.
void join_patchworks(Graph& graph);

}  // namespace tenon::detail
