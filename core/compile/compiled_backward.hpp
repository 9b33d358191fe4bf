// The one node of autograd's graph that a compiled function makes.
#pragma once

#include <map>
#include <mutex>

#include "autograd/node.hpp"
#include "graph/plan.hpp"

namespace tenon::detail {

/// A backward graph, which is compiled when it first runs with a set of defined cotangents.
class BackwardProgram {
 public:
  /// The graph's first inputs are saved values, and the others are cotangents.
  explicit BackwardProgram(Graph graph);

  /// An undefined cotangent is zero. A gradient that only such ones lead to is undefined.
  std::vector<Tensor> run(std::vector<Tensor> saved, std::span<Tensor> cotangents) const;
  std::string describe() const;

 private:
  struct Variant {
    std::unique_ptr<const Plan> plan;
    /// For each output of the whole graph, whether the plan has it.
    std::vector<bool> gives;
  };

  const Variant& variant(const std::vector<bool>& is_given) const;

  Graph graph_;
  mutable std::mutex mutex_;
  mutable std::map<std::vector<bool>, Variant> variants_;
  mutable std::vector<std::string> notes_;
};

/// Makes `results` the outputs of a node that runs the program, with an edge for each of its
/// outputs. See Captured::is_used.
void attach_backward(std::shared_ptr<const BackwardProgram> program, std::vector<Edge> edges,
                     TensorList saved, TensorList results, const std::vector<bool>& is_used);

}  // namespace tenon::detail
