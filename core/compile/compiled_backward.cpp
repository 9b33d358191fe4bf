#include "compile/compiled_backward.hpp"

#include "autograd/saved_tensor.hpp"
#include "compile/absent_gradients.hpp"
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
      throw_freed_graph("a compiled function");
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

}  // namespace

BackwardProgram::BackwardProgram(Graph graph) : graph_(std::move(graph)) { drop_unused(graph_); }

const BackwardProgram::Variant& BackwardProgram::variant(const std::vector<bool>& is_given) const {
  const std::scoped_lock lock(mutex_);
  auto found = variants_.find(is_given);
  if (found == variants_.end()) {
    Graph graph = graph_;
    Variant made{.gives = drop_absent_gradients(graph, is_given)};
    made.plan = std::make_unique<Plan>(optimize(std::move(graph), notes_));
    found = variants_.emplace(is_given, std::move(made)).first;
  }
  return found->second;
}

std::vector<Tensor> BackwardProgram::run(std::vector<Tensor> saved,
                                         std::span<Tensor> cotangents) const {
  const std::span<const View> views = std::span(graph_.inputs).last(cotangents.size());
  std::vector<Tensor> inputs = std::move(saved);
  std::vector<bool> is_given;
  for (const Tensor& given : cotangents) {
    const View& view = views[is_given.size()];
    is_given.push_back(given.defined());
    if (!given.defined()) {
      continue;
    }
    if (is_batched(given)) {
      fail("backward of a compiled function: vmap cannot batch it. Call the function itself.");
    }
    DeviceState& device = *graph_.buffers[view.buffer].device;
    inputs.push_back(same_strides(view.sizes, view.strides, given.strides())
                         ? given
                         : allocate(device, view.dtype, view.sizes, view.strides).copy_(given));
  }
  const Variant& chosen = variant(is_given);
  std::vector<Tensor> made = chosen.plan->consume(std::move(inputs));
  std::vector<Tensor> gradients(chosen.gives.size());
  for (size_t i = 0, next = 0; i < gradients.size(); ++i) {
    gradients[i] = chosen.gives[i] ? std::move(made[next++]) : Tensor();
  }
  return gradients;
}

std::string BackwardProgram::describe() const {
  const std::scoped_lock lock(mutex_);
  std::string text = variants_.empty() ? "backward, not yet compiled, " + to_string(graph_) : "";
  for (const auto& [is_given, variant] : variants_) {
    text += "backward " + to_string(variant.plan->graph());
  }
  for (const std::string& note : notes_) {
    text += note + '\n';
  }
  return text;
}

void attach_backward(std::shared_ptr<const BackwardProgram> program, std::vector<Edge> edges,
                     TensorList saved, TensorList results, const std::vector<bool>& is_used) {
  const NodeRef node(new CompiledNode(std::move(program), std::move(edges), saved, results));
  for (uint32_t i = 0; i < results.size(); ++i) {
    node->outputs[i].is_bypassed = is_used[i];
    set_history(results[i], {node, i});
  }
}

}  // namespace tenon::detail
