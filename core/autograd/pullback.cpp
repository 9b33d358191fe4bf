#include "autograd/pullback.hpp"

#include <tenon/autograd.hpp>
#include <tenon/functions.hpp>
#include <unordered_set>

#include "autograd/history.hpp"
#include "autograd/tangents.hpp"

namespace tenon::detail {
namespace {

class Argument final : public Node {
 public:
  Argument(const Tensor& value, Edge outer) : edge_(std::move(outer)) {
    output_.describe(value);
    outputs = {&output_, 1};
    edges = {&edge_, 1};
    is_argument = true;
  }

  std::string name() const override { return "ArgumentBackward"; }
  void apply(const BackwardStep& step) override { step.results[0] = std::move(step.gradients[0]); }

 private:
  Edge edge_;
  OutputInfo output_;
};

/// The modes in which a transform runs its function, and the arguments that it gives it.
class Inside {
 public:
  Inside() { switch_layer(kAutogradLayer, true); }
  ~Inside() {
    for (const NodeRef& node : nodes_) {
      node->is_argument = false;
    }
  }
  Inside(const Inside&) = delete;
  Inside& operator=(const Inside&) = delete;

  Tensor argument(std::string_view caller, const Tensor& primal, bool forward_only) {
    if (!primal.defined() || !is_continuous(primal.dtype())) {
      fail<TypeError>("{}: primal {} is {}; only floating-point tensors have derivatives", caller,
                      nodes_.size(), primal.defined() ? to_string(primal.dtype()) : "undefined");
    }
    const Edge outer = records_outside_ ? gradient_edge(primal) : Edge();
    Tensor own = primal.is_inference() ? primal.detach().clone() : primal.detach();
    const NodeRef& node = nodes_.emplace_back(
        forward_only && !outer.node ? make_tangent_holder(own) : NodeRef(new Argument(own, outer)));
    node->forward_only = forward_only && !needs_history({&outer, 1});
    RunningJvp::propagate({&outer, 1}, node, [](const Tensors& tangents) { return tangents; });
    set_history(own, {node});
    return own;
  }

 private:
  const bool records_outside_ = is_on(kAutogradLayer);
  const ScopedValue<bool> ordinary_{thread_state.inference, false};
  const ScopedValue<LayerSet> layers_{thread_state.layers, thread_state.layers};
  const ScopedValue<bool> history_{skips_history, false};
  const ScopedValue<uint32_t> count_{thread_state.pullbacks, thread_state.pullbacks + 1};
  std::vector<NodeRef> nodes_;
};

template <class Predicate>
bool any_in_history(TensorList tensors, const Predicate& holds) {
  std::vector<NodeRef> roots;
  std::vector<const Node*> open;
  std::unordered_set<const Node*> seen;
  const auto meet = [&](const NodeRef& node) {
    if (node && seen.insert(node.get()).second) {
      open.push_back(node.get());
    }
  };
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) {
      meet(roots.emplace_back(gradient_edge(tensor).node));
    }
  }
  while (!open.empty()) {
    const Node& node = *open.back();
    open.pop_back();
    if (holds(node)) {
      return true;
    }
    for (const Edge& edge : node.edges) {
      meet(edge.node);
    }
  }
  return false;
}

/// Whether the history of any of them reaches a leaf, or a transform that is still running.
bool is_wanted_outside(TensorList tensors) {
  return is_on(kAutogradLayer) && any_in_history(tensors, [](const Node& node) {
           return node.is_accumulator || node.is_argument || node.is_sink ||
                  std::ranges::any_of(node.outputs, RunningJvp::follows);
         });
}

Tensors released(Tensors tensors) {
  if (!is_wanted_outside(tensors)) {
    for (Tensor& tensor : tensors) {
      tensor = tensor.defined() && tensor.requires_grad() ? tensor.detach() : tensor;
    }
  }
  return tensors;
}

Tensors checked_results(std::string_view caller, Tensors results) {
  if (const auto absent = std::ranges::find(results, false, &Tensor::defined);
      absent != results.end()) {
    fail<ValueError>("{}: result {} is an undefined tensor", caller, absent - results.begin());
  }
  return results;
}

void expect_alike(std::string_view caller, std::string_view role, size_t number,
                  const Tensor& vector, const Tensor& of) {
  if (!vector.defined()) {
    fail("{}: {} {} is an undefined tensor", caller, role, number);
  }
  if (vector.sizes() != of.sizes() || vector.device() != of.device()) {
    fail("{}: {} {} is {} on {}; expected {} on {}", caller, role, number, vector.sizes(),
         vector.device().str(), of.sizes(), of.device().str());
  }
}

}  // namespace

Pullback::Pullback(std::string_view caller, TensorList primals, const TensorFunction& function)
    : caller_(caller) {
  {
    Inside inside;
    for (const Tensor& primal : primals) {
      arguments_.push_back(inside.argument(caller, primal, false));
    }
    results_ = checked_results(caller, function(arguments_));
  }
  released_ = released(results_);
}

Tensors Pullback::operator()(TensorList cotangents, bool keeps_graph,
                             std::optional<bool> create_graph) const {
  if (cotangents.size() > results_.size()) {
    fail("{}: {} cotangents for {} results", caller_, cotangents.size(), results_.size());
  }
  Tensors roots;
  Tensors seeds;
  for (size_t i = 0; i < cotangents.size(); ++i) {
    if (cotangents[i].defined()) {
      expect_alike(caller_, "cotangent", i, cotangents[i], results_[i]);
      if (results_[i].requires_grad()) {
        roots.push_back(results_[i]);
        seeds.push_back(cotangents[i]);
      }
    }
  }
  Tensors gradients(arguments_.size());
  if (!roots.empty() && !arguments_.empty()) {
    const bool records = create_graph ? *create_graph && is_on(kAutogradLayer)
                                      : is_wanted_outside(roots) || is_wanted_outside(seeds);
    gradients = autograd::grad(roots, arguments_, seeds, keeps_graph || records, records, true);
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    gradients[i] = gradients[i].defined() ? gradients[i] : zeros_like(arguments_[i]);
  }
  return gradients;
}

bool leads_to(const Tensor& tensor, TensorList sources) {
  return any_in_history({tensor}, [&](const Node& node) {
    return std::ranges::any_of(sources, [&](const Tensor& x) { return impl(x).node == &node; });
  });
}

std::pair<Tensors, Tensors> push_forward(std::string_view caller, TensorList primals,
                                         TensorList tangents, const TensorFunction& function) {
  if (primals.size() != tangents.size()) {
    fail("{}: {} tangents for {} primals", caller, tangents.size(), primals.size());
  }
  Tensors results;
  Tensors changes;
  {
    Inside inside;
    Tensors arguments;
    for (size_t i = 0; i < primals.size(); ++i) {
      arguments.push_back(inside.argument(caller, primals[i], true));
      expect_alike(caller, "tangent", i, tangents[i], primals[i]);
    }
    RunningJvp jvp;
    for (size_t i = 0; i < primals.size(); ++i) {
      const Tensor tangent = tangents[i].is_inference() ? tangents[i].clone() : tangents[i];
      jvp.attach(gradient_edge(arguments[i]), tangent.to(primals[i].dtype()));
    }
    results = checked_results(caller, function(arguments));
    for (const Tensor& result : results) {
      const Tensor change = jvp.tangent_of(gradient_edge(result));
      // Ops pass a tangent on as it is where they can, and the caller may write to each.
      const auto shares_memory = [&](const Tensor& other) {
        return impl(other).storage.get() == impl(change).storage.get();
      };
      if (!change.defined()) {
        changes.push_back(zeros_like(result));
      } else if (std::ranges::any_of(tangents, shares_memory) ||
                 std::ranges::any_of(changes, shares_memory)) {
        changes.push_back(change.clone());
      } else {
        changes.push_back(change);
      }
    }
  }
  return {released(std::move(results)), released(std::move(changes))};
}

}  // namespace tenon::detail
