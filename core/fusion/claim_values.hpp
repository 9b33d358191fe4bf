// A graph over buffers that change, seen as one over values that are written once.
#pragma once

#include <vector>

#include "fusion/claim_partition.hpp"
#include "graph/graph.hpp"

namespace tenon::detail::claiming {

/// Whether a plugin can be shown the node, once its outputs are values.
bool can_be_claimed(const Graph& graph, const GraphCall& node, const DeviceState& device);

/// Where a chosen node's output is not the first use of a whole temporary, makes it write a new
/// one, and adds a copy after it. Gives, for each node, the one that it was, or -1 for such a copy.
std::vector<int32_t> separate_writes(Graph& graph, const std::vector<bool>& chosen);

/// What a buffer holds from one write to the next.
struct Value {
  BufferId buffer = 0;
  /// The node whose write starts it, which may be of a part, or -1.
  int32_t writer = -1;
  Nodes readers;
  /// Whether it is an output of the graph, or a later write keeps a part of it.
  bool is_kept = false;
};

struct Values {
  explicit Values(const Graph& graph);

  std::vector<Value> all;
  /// For each node, the value of each input and then of each output. -1 for what is no view.
  std::vector<std::vector<int32_t>> of_node;
};

/// The graph's dependences, and those of each node on the writers of the values that it reads.
std::vector<Nodes> value_dependences(const Graph& graph, const Values& values);

}  // namespace tenon::detail::claiming
