#include "autograd/boundary.hpp"

#include <set>
#include <unordered_set>

#include "autograd/history.hpp"

namespace tenon::detail {

std::vector<bool> find_used(TensorList outputs, std::span<const Edge> boundary) {
  std::unordered_set<const Node*> seen;
  for (const Edge& edge : boundary) {
    seen.insert(edge.node.get());
  }
  std::vector<const Node*> open;
  const auto meet = [&](const Edge& edge) {
    if (edge.node && seen.insert(edge.node.get()).second) {
      open.push_back(edge.node.get());
    }
  };
  std::vector<Edge> roots;
  for (const Tensor& output : outputs) {
    meet(roots.emplace_back(gradient_edge(output)));
  }
  std::set<std::pair<const Node*, uint32_t>> reached;
  while (!open.empty()) {
    const Node& node = *open.back();
    open.pop_back();
    for (const Edge& edge : node.edges) {
      reached.emplace(edge.node.get(), edge.output);
      meet(edge);
    }
  }
  std::vector<bool> used;
  for (const Edge& root : roots) {
    used.push_back(reached.contains({root.node.get(), root.output}));
  }
  return used;
}

}  // namespace tenon::detail
