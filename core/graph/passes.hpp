// Rewrites of a graph that keep what it computes.
#pragma once

#include "graph/graph.hpp"

namespace tenon::detail {

/// Gives each write of a whole temporary a buffer of its own. After it, only an input, or a
/// temporary that is written in parts, is written twice.
void rename_buffers(Graph& graph);

/// Renames, then drops repeated calls, needless copies, and whatever nothing needs.
void clean_up(Graph& graph);

/// Drops the others.
void keep_nodes(Graph& graph, const std::vector<bool>& kept);

/// For each node, whether an output, an input's memory or a failure depends on it.
std::vector<bool> needed_nodes(const Graph& graph);

/// Drops the nodes and the buffers that nothing needs. Inputs stay.
void drop_unused(Graph& graph);

/// The calls that the decomposition of a fused op makes, on the same operands and on temporaries
/// that this adds to the graph. Empty if it has none, or one that reads a value.
std::vector<GraphCall> decomposition(Graph& graph, const GraphCall& node);

}  // namespace tenon::detail
