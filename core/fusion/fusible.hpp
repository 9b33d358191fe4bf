// Which nodes can become terms of a formula.
#pragma once

#include "graph/graph.hpp"

namespace tenon::detail {

/// Whether its device's plugin compiles it as it is.
bool is_fusible(const Graph& graph, const GraphCall& node);

/// Whether the device compiles, and the node is a fused op that may be better as a part of its
/// neighbours' loops than as a kernel.
bool may_dissolve(const Graph& graph, const GraphCall& node);

inline bool may_join_a_formula(const Graph& graph, const GraphCall& node) {
  return is_fusible(graph, node) || may_dissolve(graph, node);
}

/// Whether an element of its result costs much more than loading one.
bool is_costly(const GraphCall& node);

}  // namespace tenon::detail
