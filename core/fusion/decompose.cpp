#include "fusion/decompose.hpp"

#include <functional>

#include "fusion/fusible.hpp"
#include "graph/passes.hpp"
#include "graph/usage.hpp"

namespace tenon::detail {
namespace {

/// A convolution by taps can have thousands, and is better left as one call.
constexpr size_t kMostPieces = 256;

using Accepts = std::function<bool(const GraphCall&)>;

/// Appends the node's pieces, decomposed in turn until each is accepted. False if one never is.
bool add_pieces(Graph& graph, const GraphCall& node, const Accepts& accepts,
                std::vector<GraphCall>& pieces) {
  std::vector<GraphCall> own = decomposition(graph, node);
  for (GraphCall& piece : own) {
    if (accepts(piece)) {
      pieces.push_back(std::move(piece));
    } else if (!add_pieces(graph, piece, accepts, pieces)) {
      return false;
    }
  }
  return !own.empty() && pieces.size() <= kMostPieces;
}

void decompose_where(Graph& graph, const std::function<bool(size_t)>& wanted,
                     const Accepts& accepts) {
  std::vector<GraphCall> nodes;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    std::vector<GraphCall> pieces;
    if (!wanted(i) || !add_pieces(graph, graph.nodes[i], accepts, pieces)) {
      pieces = {graph.nodes[i]};
    }
    std::ranges::move(pieces, std::back_inserter(nodes));
  }
  graph.nodes = std::move(nodes);
  clean_up(graph);
}

bool has_kernel(const Graph& graph, const GraphCall& node) {
  if (node.op == nullptr || !node.op->has_kernels()) {
    return true;
  }
  const DeviceState& device = graph.device_of(node);
  const DType widest = is_floating_point(node.dtype) ? widened(node.dtype) : kInt64;
  return !device.kernels(node.op->id, node.dtype).empty() ||
         !device.kernels(node.op->id, widest).empty();
}

/// Whether an elementwise node makes one of its largest inputs, or takes all of its result.
bool has_fusible_neighbour(const Graph& graph, const Usage& usage, const GraphCall& node) {
  const int64_t elements = product(node.outputs[0].sizes);
  const auto joins = [&](uint32_t index) {
    const GraphCall& other = graph.nodes[index];
    return &other != &node && may_join_a_formula(graph, other) &&
           other.op->family == Family::elementwise && product(other.outputs[0].sizes) == elements;
  };
  bool found = std::ranges::any_of(usage.readers[node.outputs[0].buffer], joins);
  for_each_read(node, [&](const View& view) {
    found = found || std::ranges::any_of(usage.writers[view.buffer], joins);
  });
  return found;
}

}  // namespace

void decompose_missing(Graph& graph) {
  const auto runs = [&](const GraphCall& node) { return has_kernel(graph, node); };
  decompose_where(graph, [&](size_t i) { return !runs(graph.nodes[i]); }, runs);
}

void decompose_for_fusion(Graph& graph) {
  const Usage usage(graph);
  const auto fuses = [&](const GraphCall& node) { return is_fusible(graph, node); };
  const auto wanted = [&](size_t i) {
    const GraphCall& node = graph.nodes[i];
    return may_dissolve(graph, node) && !fuses(node) &&
           (!has_kernel(graph, node) || has_fusible_neighbour(graph, usage, node));
  };
  decompose_where(graph, wanted, fuses);
}

}  // namespace tenon::detail
