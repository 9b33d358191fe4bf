// The host's side of <tenon/extensions/graph.h>.
#pragma once

#include <tenon/extensions/graph.h>

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace tenon::detail {

/// The plugin's table in this version's shape, if it has one. Throws SetupError for a bad one.
std::optional<TenonGraphTable> graph_table(const Plugin& plugin);

/// Replaces the nodes that plugins claim with tasks, whose names start with "subgraph". The graph
/// has been cleaned up. Adds a line to `notes` for whatever a plugin declined, and throws if one
/// fails or breaks GRAPH-2.
void claim_subgraphs(Graph& graph, std::vector<std::string>& notes);

/// The same for the nodes on one device, with this table in place of its plugin's.
void claim_subgraphs(Graph& graph, DeviceState& device, const TenonGraphTable& table,
                     std::vector<std::string>& notes);

}  // namespace tenon::detail
