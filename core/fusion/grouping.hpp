// Choosing which nodes fuse.
#pragma once

#include "fusion/group.hpp"
#include "graph/usage.hpp"

namespace tenon::detail {

/// What runs as one step: a node that cannot fuse, or a group.
struct Unit {
  /// In rising order.
  std::vector<uint32_t> nodes;
  std::optional<FusedGroup> group;
};

/// Every node of the graph in one unit, and the units in an order in which they can run.
std::vector<Unit> find_units(const Graph& graph, const Usage& usage);

/// Whether anything outside these nodes, which rise, can see what they write to the buffer.
bool is_seen_outside(const Usage& usage, BufferId buffer, std::span<const uint32_t> nodes);

}  // namespace tenon::detail
