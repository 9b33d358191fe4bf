// The one node of autograd's graph that a compiled function makes.
#pragma once

#include <mutex>

#include "autograd/node.hpp"
#include "graph/plan.hpp"

namespace tenon::detail {

/// A backward graph, which is compiled when it first runs.
class BackwardProgram {
 public:
  /// The graph's last `cotangents` inputs are gradients, and the others are saved values.
  BackwardProgram(Graph graph, size_t cotangents);

  /// An undefined cotangent is zero. A gradient that only such ones lead to is undefined.
  std::vector<Tensor> run(std::vector<Tensor> saved, std::span<Tensor> cotangents) const;
  std::string describe() const;

 private:
  const Plan& plan() const;

  Graph graph_;
  /// For each cotangent, which outputs it leads to.
  std::vector<std::vector<bool>> reaches_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<const Plan> plan_;
  mutable std::vector<std::string> notes_;
};

/// Makes `results` the outputs of a node that runs the program, with an edge for each of its
/// outputs.
void attach_backward(std::shared_ptr<const BackwardProgram> program, std::vector<Edge> edges,
                     TensorList saved, TensorList results);

}  // namespace tenon::detail
