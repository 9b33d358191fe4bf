// The layer of per-sample gradients. A call that takes a parameter runs on a detached alias of it,
// and its result gets a node that hands the rule's gradients to the parameter's sink.
#include "transforms/per_sample.hpp"

#include <mutex>

#include "autograd/accumulator.hpp"
#include "autograd/sampling.hpp"
#include "autograd/saved_tensor.hpp"
#include "autograd/tangents.hpp"
#include "ops/define.hpp"
#include "transforms/example_tracker.hpp"

namespace tenon {
namespace {

using nn::utils::PerSampleRule;

/// Of this thread's call. It is null while a rule's function runs.
thread_local ExampleTracker* tracker = nullptr;

class SampleSink final : public Node {
 public:
  SampleSink(const Tensor& parameter, int64_t examples)
      : accumulator_(NodeRef::share(&ensure_accumulator(parameter))) {
    output_.describe(parameter);
    output_.shape.insert(0, examples);
    outputs = {&output_, 1};
    is_sink = true;
  }

  std::string name() const override { return "AccumulateGradSample"; }

  void apply(const BackwardStep& step) override {
    auto& accumulator = *static_cast<Accumulator*>(accumulator_.get());
    Tensor found = std::move(step.gradients[0]);
    const Tensor earlier = accumulator.samples();
    if (earlier.defined() && earlier.sizes() != found.sizes()) {
      fail("per-sample gradients: grad_sample is {} from another call. Clear it before backward.",
           earlier.sizes());
    }
    if (earlier.defined()) {
      found = earlier + found;
    } else if (!found.is_contiguous() || !take_sole_ownership(found)) {
      found = found.clone(MemoryFormat::Contiguous);
    }
    accumulator.set_samples(std::move(found));
  }

 private:
  NodeRef accumulator_;
  OutputInfo output_;
};

/// Edge 0 passes the gradient on, and the others lead to sinks.
class RuleNode final : public Node {
 public:
  RuleNode(std::string_view name, const Tensor& result, std::vector<Edge> all, TensorList inputs,
           PerSampleRule rule)
      : name_(name), edges_(std::move(all)), rule_(std::move(rule)) {
    output_.describe(result);
    outputs = {&output_, 1};
    edges = edges_;
    for (const Tensor& input : inputs) {
      SavedTensor& saved = inputs_.emplace_back();
      if (input.defined()) {
        saved.hold(input);
      }
    }
  }

  std::string name() const override { return "PerSampleGradients"; }

  void check() override {
    const std::scoped_lock lock(mutex_);
    if (freed_) {
      fail(
          "backward of {}: an earlier backward has freed its input. Pass retain_graph to that one.",
          name_);
    }
    for (const SavedTensor& input : inputs_) {
      input.check(name_, "input");
    }
  }

  void apply(const BackwardStep& step) override {
    if (is_on(kAutogradLayer)) {
      fail(
          "per-sample gradients: a backward pass through {} cannot be differentiated again. Use "
          "vmap(grad(...)).",
          name_);
    }
    const Tensor& gradient = step.results[0] = step.gradients[0];
    // The rule may hold a module, which may hold this graph.
    const PerSampleRule rule = rule_;
    const std::vector<Tensor> inputs = take_inputs(step.keeps_graph);
    if (std::ranges::count(step.wanted.subspan(1), 1) == 0) {
      return;
    }
    const WithoutLayers unrecorded;
    std::vector<Tensor> found = rule(inputs, factor_ == 1 ? gradient : gradient * factor_);
    if (found.size() + 1 != edges_.size()) {
      fail("per-sample gradients: the rule of {} gave {} for {} parameters", name_, found.size(),
           edges_.size() - 1);
    }
    for (size_t i = 0; i < found.size(); ++i) {
      const NodeRef& sink = edges_[i + 1].node;
      if (sink && (!found[i].defined() || found[i].sizes() != sink->outputs[0].shape)) {
        fail("per-sample gradients: the rule of {} gave parameter {} {}; expected the shape {}",
             name_, i, found[i].defined() ? fmt::to_string(found[i].sizes()) : "nothing",
             sink->outputs[0].shape);
      }
      step.results[i + 1] = std::move(found[i]);
    }
  }

 private:
  std::vector<Tensor> take_inputs(bool keep) {
    const std::scoped_lock lock(mutex_);
    std::vector<Tensor> values(inputs_.size());
    std::ranges::transform(inputs_, values.begin(), &SavedTensor::value);
    if (!keep) {
      freed_ = true;
      inputs_.clear();
      rule_ = nullptr;
    }
    return values;
  }

  std::string name_;
  std::vector<Edge> edges_;
  OutputInfo output_;
  PerSampleRule rule_;
  int64_t factor_ = current_sampling->factor;
  std::mutex mutex_;
  bool freed_ = false;
  std::vector<SavedTensor> inputs_;
};

/// Lets a rule's function use its parameters.
class Covered {
 public:
  explicit Covered(TensorList parameters) {
    for (const Tensor& tensor : parameters) {
      Sampling::Parameter* found = all.emplace_back(current_sampling->find(tensor));
      if (found != nullptr) {
        ++found->rules;
      }
    }
  }
  ~Covered() {
    for (Sampling::Parameter* parameter : all) {
      if (parameter != nullptr) {
        --parameter->rules;
      }
    }
  }
  Covered(const Covered&) = delete;
  Covered& operator=(const Covered&) = delete;

  /// Null for one that gets no per-sample gradients, or gets them from a rule further out.
  std::vector<Sampling::Parameter*> all;
};

void dispatch_without_parameters(const Call& call) {
  std::vector<Tensor> held;
  held.reserve(call.inputs.size());
  for (const Tensor& input : call.inputs) {
    held.push_back(current_sampling->hides(call.op.name, input) ? input.detach() : input);
  }
  const std::vector<TensorRef> inputs(held.begin(), held.end());
  dispatch_below(kPerSampleLayer,
                 {call.op, inputs, call.attrs, call.outputs, call.resizes_outputs});
}

void per_sample(const Call& call) {
  if (call.op.id == TENON_OP_BATCH_NORM && call.in(0).dim() > 0 && call.in(0).size(0) > 1 &&
      is_on(kAutogradLayer)) {
    fail(
        "per-sample gradients: batch_norm mixes the examples while training, so none has a "
        "gradient of its own. Use group_norm or layer_norm.");
  }
  const auto is_uncovered = [](const Tensor& input) {
    const Sampling::Parameter* parameter = current_sampling->find(input);
    return parameter != nullptr && parameter->rules == 0;
  };
  const std::optional<LayerRule> rule =
      std::ranges::any_of(call.inputs, is_uncovered) && !call.out().defined() ? rule_for(call)
                                                                              : std::nullopt;
  if (!rule) {
    dispatch_without_parameters(call);
    if (tracker != nullptr && is_on(kAutogradLayer)) {
      tracker->note(call);
    }
    return;
  }
  std::vector<Tensor> parameters;
  std::vector<bool> wanted;
  for (const size_t i : rule->parameters) {
    wanted.push_back(is_uncovered(call.in(i)));
    parameters.push_back(wanted.back() ? call.in(i) : Tensor());
  }
  const auto forward = [&] {
    dispatch_without_parameters(call);
    return std::move(call.out());
  };
  const auto each = [wanted, gradients = rule->gradients](TensorList x, const Tensor& gradient) {
    std::vector<Tensor> found(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      found[i] = wanted[i] ? gradients(i, x[0], gradient) : Tensor();
    }
    return found;
  };
  call.out() =
      nn::utils::with_per_sample_rule(call.op.name, {call.in(0)}, parameters, forward, each);
}

const LayerRegistration per_sample_layer(kPerSampleLayer, per_sample);

}  // namespace

namespace nn::utils {

Tensor with_per_sample_rule(std::string_view name, TensorList inputs, TensorList parameters,
                            const std::function<Tensor()>& forward, PerSampleRule rule) {
  if (!is_on(kPerSampleLayer)) {
    return forward();
  }
  const Covered covered(parameters);
  std::vector<Edge> edges(1);
  for (const Sampling::Parameter* parameter : covered.all) {
    edges.push_back(parameter != nullptr && parameter->rules == 1 ? Edge{parameter->sink} : Edge());
  }
  if (std::ranges::none_of(edges, [](const Edge& edge) { return static_cast<bool>(edge.node); })) {
    return forward();
  }
  Tensor result;
  {
    const ScopedValue<ExampleTracker*> untracked(tracker, nullptr);
    result = forward();
  }
  if (in_forward_mode || is_batched(result)) {
    fail("per-sample gradients: {} is inside jvp or vmap. Use vmap(grad(...)).", name);
  }
  if (result.dim() == 0 || result.size(0) != current_sampling->examples) {
    fail(
        "per-sample gradients: {} gives the shape {}; expected the {} examples in dimension 0. "
        "If the model moves them, use vmap(grad(...)).",
        name, result.sizes(), current_sampling->examples);
  }
  const auto shares_memory = [&](const Tensor& other) {
    return other.defined() && impl(other).storage.get() == impl(result).storage.get();
  };
  if (std::ranges::any_of(inputs, shares_memory) ||
      std::ranges::any_of(parameters, shares_memory)) {
    result = result.clone();
  }
  if (tracker != nullptr) {
    tracker->note_layer(name, inputs, result);
  }
  edges[0] = gradient_edge(result);
  Tensor alias = make_alias(result);
  const NodeRef node(new RuleNode(name, result, std::move(edges), inputs, std::move(rule)));
  set_history(alias, {node});
  return alias;
}

}  // namespace nn::utils

namespace detail {

struct PerSampleGradients::State : Sampling {
  ExampleTracker tracker;
};

PerSampleGradients::PerSampleGradients(const nn::Named<Tensor>& parameters, int64_t batch_size,
                                       std::string_view loss_reduction)
    : state_(std::make_unique<State>()) {
  if (loss_reduction != "sum" && loss_reduction != "mean") {
    fail<ValueError>(R"(per-sample gradients: loss_reduction is "{}"; expected "sum" or "mean")",
                     loss_reduction);
  }
  if (batch_size < 1) {
    fail<ValueError>("per-sample gradients: batch_size is {}; expected 1 or more", batch_size);
  }
  if (current_sampling != nullptr) {
    fail("per-sample gradients: one call for them cannot be inside another");
  }
  state_->examples = batch_size;
  state_->factor = loss_reduction == "mean" ? batch_size : 1;
  for (const auto& [name, tensor] : parameters) {
    if (!tensor.requires_grad()) {
      continue;
    }
    if (!tensor.is_leaf()) {
      fail("per-sample gradients: {} is the result of other ops, and no leaf", name);
    }
    if (tensor.grad_sample().defined()) {
      fail(
          "per-sample gradients: {} still has the grad_sample of an earlier batch, to which this "
          "one's would be added. Clear it, or call zero_grad(), first.",
          name);
    }
    state_->parameters[&impl(tensor)] = {tensor, NodeRef(new SampleSink(tensor, batch_size))};
  }
  current_sampling = state_.get();
  tracker = &state_->tracker;
  switch_layer(kPerSampleLayer, true);
}

PerSampleGradients::~PerSampleGradients() {
  switch_layer(kPerSampleLayer, false);
  current_sampling = nullptr;
  tracker = nullptr;
}

int64_t PerSampleGradients::batch_size_of(const nn::Named<Tensor>& inputs) {
  const std::pair<std::string, Tensor>* first = nullptr;
  for (const auto& input : inputs) {
    const auto& [name, tensor] = input;
    if (!tensor.defined() || tensor.dim() == 0) {
      continue;
    }
    first = first != nullptr ? first : &input;
    if (tensor.size(0) != first->second.size(0)) {
      fail(
          "per-sample gradients: {} has {} examples in dimension 0, and {} has {}. If one is no "
          "batch, give batch_size.",
          first->first, first->second.size(0), name, tensor.size(0));
    }
  }
  if (first == nullptr) {
    fail("per-sample gradients: no argument is a tensor with a dimension. Give batch_size.");
  }
  return first->second.size(0);
}

}  // namespace detail
}  // namespace tenon
