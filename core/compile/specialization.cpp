#include "compile/specialization.hpp"

#include "autograd/history.hpp"
#include "compile/compiled_backward.hpp"
#include "compile/guards.hpp"
#include "compile/partition.hpp"
#include "fusion/optimize.hpp"
#include "graph/recording.hpp"
#include "ops/batched.hpp"

namespace tenon::detail {

struct Specialization::Parts {
  Parts(Captured captured, Passes passes)
      : guards(std::move(captured.sources), passes.forward),
        results(std::move(captured.results)),
        differentiated(std::move(captured.differentiated)),
        is_used(std::move(captured.is_used)),
        saved_inputs(std::move(passes.saved_inputs)),
        own_outputs(captured.forward_outputs),
        captured_ops(static_cast<int64_t>(captured.forward_nodes)),
        forward(optimize(std::move(passes.forward), notes)) {
    for (const Returned& result : results) {
      if (result.requires_grad &&
          (differentiable.empty() || result.output > differentiable.back())) {
        differentiable.push_back(result.output);
      }
    }
    if (!differentiable.empty()) {
      backward = std::make_shared<BackwardProgram>(std::move(passes.backward));
    }
  }

  void attach_history(TensorList sources, TensorList inputs, TensorList outputs) const {
    std::vector<Edge> edges;
    edges.reserve(differentiated.size());
    for (const int32_t source : differentiated) {
      edges.push_back(gradient_edge(sources[source]));
    }
    std::vector<Tensor> saved(outputs.begin() + static_cast<ptrdiff_t>(own_outputs), outputs.end());
    for (const size_t input : saved_inputs) {
      saved.push_back(inputs[input]);
    }
    std::vector<Tensor> followed;
    for (const int32_t output : differentiable) {
      followed.push_back(outputs[output]);
    }
    attach_backward(backward, std::move(edges), saved, followed, is_used);
  }

  Guards guards;
  std::vector<Returned> results;
  std::vector<int32_t> differentiated;
  std::vector<bool> is_used;
  std::vector<size_t> saved_inputs;
  /// The forward graph's other outputs are saved for backward.
  size_t own_outputs;
  int64_t captured_ops;
  std::vector<std::string> notes;
  Plan forward;
  std::vector<int32_t> differentiable;
  std::shared_ptr<const BackwardProgram> backward;
};

Specialization::Specialization(Captured captured) {
  Passes passes = partition(captured);
  parts_ = std::make_shared<Parts>(std::move(captured), std::move(passes));
}

Specialization::~Specialization() = default;

std::optional<std::vector<Tensor>> Specialization::run(TensorList inputs, Mismatch* why) const {
  const Parts& parts = *parts_;
  std::vector<Tensor> sources;
  if (!parts.guards.hold(inputs, sources, why)) {
    return std::nullopt;
  }
  std::vector<Tensor> defined;
  if (sources.size() != parts.forward.graph().inputs.size()) {
    std::ranges::copy_if(sources, std::back_inserter(defined), &Tensor::defined);
  }
  const TensorList operands =
      sources.size() != parts.forward.graph().inputs.size() ? defined : sources;
  std::vector<Tensor> outputs;
  try {
    outputs = parts.forward.run(operands);
  } catch (const ValueChanged& changed) {
    if (why != nullptr) {
      why->text = changed.what();
    }
    return std::nullopt;
  }
  if (parts.backward) {
    parts.attach_history(sources, operands, outputs);
  }
  std::vector<Tensor> results;
  results.reserve(parts.results.size());
  for (const Returned& result : parts.results) {
    if (result.output >= 0) {
      impl(results.emplace_back(outputs[result.output])).inference = result.inference;
    } else {
      results.push_back(result.source >= 0 ? sources[result.source] : Tensor());
    }
    if (const std::optional<View>& part = result.part) {
      const ScopedValue<LayerSet> followed(thread_state.layers, kAutogradLayer);
      Tensor& whole = results.back();
      whole = restrided(whole, part->sizes, part->strides, whole.storage_offset() + part->offset);
    }
  }
  return results;
}

GraphCounts Specialization::counts() const {
  GraphCounts counts{.captured_ops = parts_->captured_ops};
  for (const GraphCall& node : parts_->forward.graph().nodes) {
    counts.kernel_calls += node.op != nullptr ? 1 : 0;
    counts.fused_kernels += node.task && node.task->name().starts_with("fused") ? 1 : 0;
    counts.claimed_subgraphs += node.task && node.task->name().starts_with("subgraph") ? 1 : 0;
  }
  return counts;
}

std::string Specialization::describe() const {
  std::string text = "forward " + to_string(parts_->forward.graph());
  for (const std::string& note : parts_->notes) {
    text += note + '\n';
  }
  return parts_->backward ? text + parts_->backward->describe() : text;
}

}  // namespace tenon::detail
