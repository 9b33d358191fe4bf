// Replacing fused ops by their decompositions, ahead of any run.
#pragma once

#include "graph/graph.hpp"

namespace tenon::detail {

/// Those that the device has no kernel for, if it has one for each piece.
void decompose_missing(Graph& graph);

/// Those whose pieces can all be fused, if a neighbour could join them or they have no kernel.
void decompose_for_fusion(Graph& graph);

}  // namespace tenon::detail
