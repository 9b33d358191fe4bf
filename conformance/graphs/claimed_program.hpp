// A program as a compiled function runs it, but without the compile extension.
#pragma once

#include <memory>
#include <string>

#include "graph/plan.hpp"
#include "graphs/programs.hpp"

namespace tenon::conformance {

class ClaimedProgram {
 public:
  /// Captures it, with the gradients of its inputs in a backward case. Skips the case if the plugin
  /// takes no part of it.
  ClaimedProgram(const Case& c, Program program);

  /// New inputs, which differ from round to round.
  Feed feed(int round) { return {specs_, case_.seed, round}; }

  std::vector<Tensor> run_eagerly(Feed& inputs) const;
  std::vector<Tensor> run(const Feed& inputs) const;
  /// Gives each executable guarded copies of its operands, and checks GRAPH-3.
  std::vector<Tensor> run_watched(const Feed& inputs) const;

  /// What the result at this position is, as in "the gradient of input 2".
  const std::string& name_of_result(size_t position) const { return names_.at(position); }
  /// The names of the subgraphs.
  std::string subgraphs() const;
  bool leaves_to_host(uint32_t op) const;

 private:
  std::vector<Tensor> run_eagerly(Feed& inputs, std::vector<std::string>& names) const;
  std::vector<Tensor> run(const detail::Plan& plan, const Feed& inputs) const;

  const Case& case_;
  Program program_;
  std::vector<InputSpec> specs_;
  std::vector<std::string> names_;
  /// For each of the feed's tensors, its place among the graph's inputs.
  std::vector<int32_t> places_;
  std::vector<int32_t> outputs_;
  std::unique_ptr<detail::Plan> plan_;
};

}  // namespace tenon::conformance
