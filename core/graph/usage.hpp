// Which nodes use each buffer.
#pragma once

#include "graph/graph.hpp"

namespace tenon::detail {

struct Usage {
  explicit Usage(const Graph& graph)
      : readers(graph.buffers.size()),
        writers(graph.buffers.size()),
        is_output(graph.buffers.size(), false) {
    for (uint32_t i = 0; i < graph.nodes.size(); ++i) {
      for_each_read(graph.nodes[i], [&](const View& view) { readers[view.buffer].push_back(i); });
      for (const View& view : graph.nodes[i].outputs) {
        writers[view.buffer].push_back(i);
      }
    }
    for (const View& view : graph.outputs) {
      is_output[view.buffer] = true;
    }
    for (const Buffer& buffer : graph.buffers) {
      is_temporary.push_back(buffer.role == Buffer::Role::temporary);
    }
  }

  /// Whether it is a temporary that is written once.
  bool is_value(BufferId buffer) const {
    return is_temporary[buffer] && writers[buffer].size() == 1;
  }
  /// Whether it keeps to the end what it holds before this node.
  bool is_settled_before(BufferId buffer, size_t node) const {
    return writers[buffer].empty() || writers[buffer].back() < node;
  }

  /// In order, and once for each operand.
  std::vector<std::vector<uint32_t>> readers;
  std::vector<std::vector<uint32_t>> writers;
  std::vector<bool> is_output;
  std::vector<bool> is_temporary;
};

}  // namespace tenon::detail
