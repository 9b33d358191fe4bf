#include "compile/compiled_backward.hpp"

#include "autograd/history.hpp"
#include "dispatch/job.hpp"
#include "fusion/optimize.hpp"
#include "graph/passes.hpp"

namespace tenon::detail {
namespace {

class CompiledNode final : public Node {
 public:
  CompiledNode(std::shared_ptr<const BackwardProgram> program, std::vector<Edge> to_sources,
               TensorList saved, TensorList results)
      : program_(std::move(program)), edges_(std::move(to_sources)), outputs_(results.size()) {
    for (size_t i = 0; i < results.size(); ++i) {
      outputs_[i].describe(results[i]);
    }
    edges = edges_;
    outputs = outputs_;
    saved_.reserve(saved.size());
    versions_.reserve(saved.size());
    for (const Tensor& tensor : saved) {
      saved_.push_back(make_alias(tensor));
      versions_.push_back(impl(tensor).storage->version);
    }
  }

  std::string name() const override { return "CompiledFunctionBackward"; }

  void check() override {
    const std::scoped_lock lock(mutex_);
    check_saved();
  }

  void apply(const BackwardStep& step) override {
    std::unique_lock lock(mutex_);
    check_saved();
    is_freed_ = !step.keeps_graph && !saved_.empty();
    std::vector<Tensor> saved = step.keeps_graph ? saved_ : std::exchange(saved_, {});
    lock.unlock();
    std::ranges::move(program_->run(std::move(saved), step.gradients), step.results.begin());
  }

 private:
  void check_saved() const {
    if (is_on(kAutogradLayer)) {
      fail(
          "backward of a compiled function: it cannot be differentiated again. Call the function "
          "itself for create_graph, or take the gradient inside it.");
    }
    if (is_freed_) {
      fail(
          "backward of a compiled function: an earlier backward has freed what this graph saved. "
          "Pass retain_graph to that one to go through the graph again.");
    }
    for (size_t i = 0; i < saved_.size(); ++i) {
      if (impl(saved_[i]).storage->version != versions_[i]) {
        fail(
            "backward of a compiled function: a tensor that it needs ({} {}) was changed in place "
            "after it was saved. Change a clone() of it, or use the op that does not work in "
            "place.",
            saved_[i].dtype(), saved_[i].sizes());
      }
    }
  }

  std::shared_ptr<const BackwardProgram> program_;
  std::vector<Edge> edges_;
  std::vector<OutputInfo> outputs_;
  std::mutex mutex_;
  std::vector<Tensor> saved_;
  std::vector<uint32_t> versions_;
  bool is_freed_ = false;
};

std::vector<bool> outputs_after(const Graph& graph, BufferId start) {
  std::vector<bool> follows(graph.buffers.size(), false);
  follows[start] = true;
  for (const GraphCall& node : graph.nodes) {
    bool reads = false;
    for_each_read(node, [&](const View& view) { reads = reads || follows[view.buffer]; });
    for (const View& view : node.outputs) {
      follows[view.buffer] = follows[view.buffer] || reads;
    }
  }
  std::vector<bool> outputs;
  for (const View& view : graph.outputs) {
    outputs.push_back(follows[view.buffer]);
  }
  return outputs;
}

}  // namespace

BackwardProgram::BackwardProgram(Graph graph, size_t cotangents) : graph_(std::move(graph)) {
  drop_unused(graph_);
  for (const View& cotangent : std::span(graph_.inputs).last(cotangents)) {
    reaches_.push_back(outputs_after(graph_, cotangent.buffer));
  }
}

const Plan& BackwardProgram::plan() const {
  const std::scoped_lock lock(mutex_);
  if (!plan_) {
    plan_ = std::make_unique<Plan>(optimize(graph_, notes_));
  }
  return *plan_;
}

std::vector<Tensor> BackwardProgram::run(std::vector<Tensor> saved,
                                         std::span<Tensor> cotangents) const {
  std::vector<Tensor> inputs = std::move(saved);
  for (const Tensor& given : cotangents) {
    const View& view = graph_.inputs[inputs.size()];
    if (given.defined() && is_batched(given)) {
      fail("backward of a compiled function: vmap cannot batch it. Call the function itself.");
    }
    if (given.defined() && same_strides(view.sizes, view.strides, given.strides())) {
      inputs.push_back(given);
      continue;
    }
    DeviceState& device = *graph_.buffers[view.buffer].device;
    const Tensor& made =
        inputs.emplace_back(allocate(device, view.dtype, view.sizes, view.strides));
    given.defined() ? made.copy_(given) : made.zero_();
  }
  std::vector<Tensor> gradients = plan().consume(std::move(inputs));
  if (std::ranges::all_of(cotangents, &Tensor::defined)) {
    return gradients;
  }
  for (size_t output = 0; output < gradients.size(); ++output) {
    bool from_absent = false;
    bool from_given = false;
    for (size_t i = 0; i < cotangents.size(); ++i) {
      (cotangents[i].defined() ? from_given : from_absent) |= reaches_[i][output];
    }
    gradients[output] = from_absent && !from_given ? Tensor() : gradients[output];
  }
  return gradients;
}

std::string BackwardProgram::describe() const {
  const std::scoped_lock lock(mutex_);
  std::string text = plan_ ? "backward " + to_string(plan_->graph())
                           : "backward, not yet compiled, " + to_string(graph_);
  for (const std::string& note : notes_) {
    text += note + '\n';
  }
  return text;
}

void attach_backward(std::shared_ptr<const BackwardProgram> program, std::vector<Edge> edges,
                     TensorList saved, TensorList results) {
  const NodeRef node(new CompiledNode(std::move(program), std::move(edges), saved, results));
  for (uint32_t i = 0; i < results.size(); ++i) {
    set_history(results[i], {node, i});
  }
}

}  // namespace tenon::detail
