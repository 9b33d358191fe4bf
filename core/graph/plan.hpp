// A graph that is ready to run, with its memory and its routes planned ahead.
#pragma once

#include <memory>
#include <vector>

#include "graph/graph.hpp"

namespace tenon::detail {

class Plan {
 public:
  explicit Plan(Graph graph);
  ~Plan();
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Runs below all layers, on any number of threads at once. The caller has checked that the
  /// inputs have the devices, dtypes, sizes and strides of the graph's, and overlap as those do.
  std::vector<Tensor> run(TensorList inputs) const { return run(inputs, nullptr); }
  /// The same, but it lets go of each input after its last use.
  std::vector<Tensor> consume(std::vector<Tensor> inputs) const { return run(inputs, &inputs); }

  const Graph& graph() const { return graph_; }
  /// What a run takes for the temporaries that no output keeps.
  int64_t scratch_bytes() const;

 private:
  struct Prepared;

  std::vector<Tensor> run(TensorList inputs, std::vector<Tensor>* owner) const;

  Graph graph_;
  std::unique_ptr<const Prepared> prepared_;
};

}  // namespace tenon::detail
