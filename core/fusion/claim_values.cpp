#include "fusion/claim_values.hpp"

#include <algorithm>

namespace tenon::detail::claiming {

bool can_be_claimed(const Graph& graph, const GraphCall& node, const DeviceState& device) {
  if (node.op == nullptr || !node.op->has_kernels() || node.draw >= 0) {
    return false;
  }
  bool fits = true;
  for_each_view(node, [&](const View& view) {
    const Buffer& buffer = graph.buffers[view.buffer];
    fits = fits && buffer.device == &device && buffer.dtype == view.dtype;
  });
  return fits;
}

std::vector<int32_t> separate_writes(Graph& graph, const std::vector<bool>& chosen) {
  std::vector<bool> is_used(graph.buffers.size());
  std::vector<GraphCall> nodes;
  std::vector<int32_t> origins;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    GraphCall& node = graph.nodes[i];
    for_each_read(node, [&](const View& view) { is_used[view.buffer] = true; });
    std::vector<GraphCall> copies;
    for (View& output : node.outputs) {
      const bool is_value = !is_used[output.buffer] && covers_buffer(graph, output) &&
                            graph.buffers[output.buffer].role == Buffer::Role::temporary;
      is_used[output.buffer] = true;
      if (is_value || !chosen[i]) {
        continue;
      }
      const View own = graph.add_temporary(*graph.buffers[output.buffer].device, output.dtype,
                                           output.sizes, contiguous_strides(output.sizes));
      copies.push_back({.op = find_op(TENON_OP_COPY),
                        .dtype = output.dtype,
                        .inputs = {own},
                        .outputs = {output},
                        .blamed = node.blamed});
      output = own;
    }
    nodes.push_back(std::move(node));
    origins.push_back(static_cast<int32_t>(i));
    std::ranges::move(copies, std::back_inserter(nodes));
    origins.resize(nodes.size(), -1);
  }
  graph.nodes = std::move(nodes);
  return origins;
}

Values::Values(const Graph& graph) : of_node(graph.nodes.size()) {
  std::vector<int32_t> current(graph.buffers.size(), -1);
  const auto start = [&](BufferId buffer, int32_t writer) {
    all.push_back({.buffer = buffer, .writer = writer});
    return current[buffer] = static_cast<int32_t>(all.size() - 1);
  };
  for (uint32_t i = 0; i < graph.nodes.size(); ++i) {
    for (const Argument& input : graph.nodes[i].inputs) {
      int32_t value = -1;
      if (const auto* view = std::get_if<View>(&input)) {
        value = current[view->buffer] >= 0 ? current[view->buffer] : start(view->buffer, -1);
        if (Nodes& readers = all[value].readers; readers.empty() || readers.back() != i) {
          readers.push_back(i);
        }
      }
      of_node[i].push_back(value);
    }
    for (const View& output : graph.nodes[i].outputs) {
      if (current[output.buffer] >= 0) {
        all[current[output.buffer]].is_kept = true;
      }
      of_node[i].push_back(start(output.buffer, static_cast<int32_t>(i)));
    }
  }
  for (const View& output : graph.outputs) {
    if (current[output.buffer] >= 0) {
      all[current[output.buffer]].is_kept = true;
    }
  }
}

std::vector<Nodes> value_dependences(const Graph& graph, const Values& values) {
  // Without the second kind, a subgraph could hold both the writer of a whole buffer and a node
  // that reads it after a write to another part: its own output would be its input.
  std::vector<Nodes> earlier = dependences(graph);
  for (const Value& value : values.all) {
    for (const uint32_t reader : value.readers) {
      if (value.writer >= 0) {
        earlier[reader].push_back(value.writer);
      }
    }
  }
  return earlier;
}

}  // namespace tenon::detail::claiming
