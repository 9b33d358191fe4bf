#include "autograd/tangents.hpp"

#include "autograd/checkpoint.hpp"
#include "autograd/history.hpp"

namespace tenon::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local bool in_forward_mode = false;

constinit thread_local bool skips_history = false;

namespace {

constinit std::atomic<int64_t> last_jvp = 0;
constinit thread_local RunningJvp* innermost_jvp = nullptr;

class TangentHolder final : public Node {
 public:
  explicit TangentHolder(const Tensor& tensor) {
    output_.describe(tensor);
    outputs = {&output_, 1};
    forward_only = true;
  }

  std::string name() const override { return "Tangent"; }
  void apply(const BackwardStep& /*step*/) override {}

 private:
  OutputInfo output_;
};

Tensor tangent_at(const OutputInfo& output, int64_t level) {
  const auto found = std::ranges::find(output.tangents, level, &Tangent::level);
  return found != output.tangents.end() ? found->value : Tensor();
}

}  // namespace

RunningJvp::RunningJvp() : level_(++last_jvp), outer_(std::exchange(innermost_jvp, this)) {}

RunningJvp::~RunningJvp() {
  innermost_jvp = outer_;
  for (const Edge& edge : to_clear_) {
    std::erase_if(edge.node->outputs[edge.output].tangents,
                  [&](const Tangent& tangent) { return tangent.level == level_; });
  }
  for (const Tensor& tensor : written_) {
    TensorImpl& root = impl(tensor);
    if (root.node != nullptr && static_cast<Node*>(root.node)->forward_only) {
      release(std::exchange(root.node, nullptr));
      root.node_output = 0;
      root.layers &= ~kAutogradLayer;
      ++root.history;
    }
  }
}

void RunningJvp::note_write(const Tensor& root) {
  RunningJvp* outermost = innermost_jvp;
  while (outermost != nullptr && outermost->outer_ != nullptr) {
    outermost = outermost->outer_;
  }
  if (outermost != nullptr) {
    std::erase_if(outermost->written_, [](const Tensor& x) { return impl(x).references == 1; });
    outermost->written_.push_back(root);
  }
}

Tensor RunningJvp::tangent_of(const Edge& edge) const {
  return edge.node ? tangent_at(edge.node->outputs[edge.output], level_) : Tensor();
}

void RunningJvp::attach(const Edge& edge, Tensor tangent) {
  if (const Edge history = gradient_edge(tangent); history.node && !history.node->edges.empty()) {
    to_clear_.push_back(edge);
  }
  edge.node->outputs[edge.output].tangents.push_back({level_, std::move(tangent)});
}

bool RunningJvp::follows(const OutputInfo& output) {
  for (const RunningJvp* jvp = innermost_jvp; jvp != nullptr; jvp = jvp->outer_) {
    if (tangent_at(output, jvp->level_).defined()) {
      return true;
    }
  }
  return false;
}

void RunningJvp::propagate(std::span<const Edge> inputs, const NodeRef& node,
                           const TangentRule& rule) {
  RunningJvp* const jvp = innermost_jvp;
  if (jvp == nullptr) {
    return;
  }
  const ScopedValue outside(innermost_jvp, jvp->outer_);
  // The rule may read the node's outputs, which by then need their outer tangents.
  propagate(inputs, node, rule);
  std::vector<Tensor> tangents;
  tangents.reserve(inputs.size());
  for (const Edge& input : inputs) {
    tangents.push_back(jvp->tangent_of(input));
  }
  if (std::ranges::none_of(tangents, &Tensor::defined)) {
    return;
  }
  const WithoutLayers as_given(kAutocastLayer | kPerSampleLayer);
  // What a checkpoint saves must not depend on whether its replay has tangents.
  const ScopedValue<Checkpoint*> kept(current_checkpoint, nullptr);
  std::vector<Tensor> results = rule(tangents);
  for (uint32_t i = 0; i < results.size(); ++i) {
    if (results[i].defined()) {
      jvp->attach({node, i}, std::move(results[i]));
    }
  }
}

void set_grad_mode(bool enabled) {
  if (in_forward_mode && is_on(kAutogradLayer)) {
    skips_history = !enabled;
  } else {
    switch_layer(kAutogradLayer, enabled && !thread_state.inference);
  }
}

bool needs_history(std::span<const Edge> edges) {
  return !skips_history && std::ranges::any_of(edges, [](const Edge& edge) {
    return edge.node && !edge.node->forward_only;
  });
}

NodeRef make_tangent_holder(const Tensor& tensor) { return NodeRef(new TangentHolder(tensor)); }

}  // namespace tenon::detail
