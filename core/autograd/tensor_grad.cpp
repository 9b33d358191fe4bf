// Tensor's autograd methods.
#include <tenon/autograd.hpp>

#include "autograd/accumulator.hpp"
#include "autograd/history.hpp"

namespace tenon {

using namespace detail;

namespace {

/// A leaf's own accumulator, or the one that retain_grad() has added; null if there is none.
Accumulator* find_accumulator(const Tensor& given) {
  const Tensor& tensor = history_holder(given);
  gradient_edge(tensor);  // brings a view up to date
  auto* node = static_cast<Node*>(impl(tensor).node);
  if (node != nullptr && !node->is_accumulator) {
    node = node->outputs[impl(tensor).node_output].retained.get();
  }
  return static_cast<Accumulator*>(node);
}

class NodeHandle final : public autograd::GradFn {
 public:
  explicit NodeHandle(NodeRef node) : node_(std::move(node)) {}

  std::string name() const override { return node_->name(); }
  const void* identity() const override { return node_.get(); }

  std::vector<std::pair<std::shared_ptr<GradFn>, int64_t>> next_functions() const override {
    std::vector<std::pair<std::shared_ptr<GradFn>, int64_t>> next;
    next.reserve(node_->edges.size());
    for (const Edge& edge : node_->edges) {
      next.emplace_back(edge.node ? std::make_shared<NodeHandle>(edge.node) : nullptr, edge.output);
    }
    return next;
  }

 private:
  NodeRef node_;
};

/// Autograd knows the values alone, so their history and gradient serve only at the same indices.
void set_sparse_data(const Tensor& self, const Tensor& data) {
  if (self.layout() != data.layout()) {
    fail("set_data: a tensor must keep its layout: strided, sparse COO or sparse CSR");
  }
  if (!self.requires_grad()) {
    rebind_sparse(self, data.detach());
  } else if (have_same_indices(self, data)) {
    history_holder(self).set_data(history_holder(data));
    rebind_sparse(self, with_values(data, history_holder(self)));
  } else if (self.is_leaf()) {
    rebind_sparse(self, data.detach().requires_grad_());
  } else {
    fail("set_data: only a leaf can change its indices, shape or device");
  }
}

}  // namespace

Accumulator& detail::ensure_accumulator(const Tensor& given) {
  const Tensor& tensor = history_holder(given);
  if (Accumulator* found = find_accumulator(tensor)) {
    return *found;
  }
  TensorImpl& self = impl(tensor);
  auto* made = new Accumulator(tensor);
  if (self.node != nullptr) {
    static_cast<Node*>(self.node)->outputs[self.node_output].retained = NodeRef(made);
  } else {
    made->enabled = false;
    self.node = made;
  }
  return *made;
}

bool Tensor::requires_grad() const { return detail::requires_grad(impl(history_holder(*this))); }

bool Tensor::is_leaf() const {
  return !requires_grad() || gradient_edge(history_holder(*this)).node->is_accumulator;
}

const Tensor& Tensor::requires_grad_(bool on) const {
  if (!is_strided(*this)) {
    history_holder(*this).requires_grad_(on);
    return *this;
  }
  if (on == requires_grad()) {
    return *this;
  }
  if (!is_leaf()) {
    fail("requires_grad_: only a leaf can be switched off. Use detach().");
  }
  if (!is_continuous(dtype())) {
    fail<TypeError>(
        "requires_grad_: only a floating-point tensor, real or complex, can require "
        "grad, not {}",
        dtype());
  }
  if (on && is_inference() && !thread_state.inference) {
    fail(
        "requires_grad_: an inference tensor cannot be switched on outside inference mode. Use a "
        "clone() of it.");
  }
  TensorImpl& self = impl(*this);
  if (self.recording != thread_state.recording) {
    spoil_recording("it calls requires_grad_() on a tensor from outside");
  }
  // A leaf has no history, not even its base's.
  self.base = {};
  self.tracks_base = false;
  if (self.node != nullptr && !static_cast<Node*>(self.node)->is_accumulator) {
    release(std::exchange(self.node, nullptr));
    self.node_output = 0;
  }
  ensure_accumulator(*this).enabled = on;
  self.layers = on ? self.layers | kAutogradLayer : self.layers & ~kAutogradLayer;
  self.history.fetch_add(1, std::memory_order_relaxed);
  return *this;
}

Tensor Tensor::grad() const {
  if (!is_strided(*this)) [[unlikely]] {
    return gradient_from_values(*this, history_holder(*this).grad());
  }
  Accumulator* accumulator = find_accumulator(*this);
  Tensor gradient = accumulator != nullptr ? accumulator->total() : Tensor();
  if (Recorder* const recording = recorder()) [[unlikely]] {
    recording->read_grad(*this, gradient);
  }
  return gradient;
}

void Tensor::set_grad(const Tensor& gradient) const {
  spoil_recording("it sets a tensor's grad");
  if (!gradient.defined()) {
    if (Accumulator* accumulator = find_accumulator(*this)) {
      accumulator->set_total({});
    }
    return;
  }
  if (any_sparse(*this, gradient)) {
    if (!have_same_indices(*this, gradient) || !impl(*this).sparse->coalesced) {
      fail("set_grad: a sparse tensor and its gradient must be coalesced, with the same indices");
    }
    history_holder(*this).set_grad(history_holder(gradient));
    return;
  }
  if (gradient.sizes() != sizes() || gradient.dtype() != dtype() || gradient.device() != device()) {
    fail("set_grad: the tensor is {} {} on {}, and the gradient {} {} on {}", dtype(), sizes(),
         device().str(), gradient.dtype(), gradient.sizes(), gradient.device().str());
  }
  if (is_batched(gradient)) {
    fail("set_grad: inside vmap each example has its own gradient. Return it from the function.");
  }
  if (gradient.is_same(*this)) {
    fail("set_grad: a tensor cannot be its own gradient");
  }
  ensure_accumulator(*this).set_total(gradient);
}

Tensor Tensor::grad_sample() const {
  spoil_recording("it reads a tensor's grad_sample");
  Accumulator* accumulator = find_accumulator(*this);
  return accumulator != nullptr ? accumulator->samples() : Tensor();
}

void Tensor::set_grad_sample(const Tensor& gradients) const {
  // zero_grad() drops these first.
  spoil_recording(gradients.defined() ? "it sets a tensor's grad_sample"
                                      : "it sets a tensor's grad");
  if (gradients.defined() && (gradients.dim() == 0 || gradients.sizes().slice(1) != sizes())) {
    fail("set_grad_sample: {} is no batch of gradients of the shape {}", gradients.sizes(),
         sizes());
  }
  if (gradients.defined() || find_accumulator(*this) != nullptr) {
    ensure_accumulator(*this).set_samples(gradients);
  }
}

void Tensor::retain_grad() const {
  spoil_recording("it calls retain_grad()");
  if (!requires_grad()) {
    fail("retain_grad: this tensor does not require grad");
  }
  if (is_batched(*this)) {
    fail("retain_grad: inside vmap each example has its own gradient, and grad holds one");
  }
  ensure_accumulator(*this);
}

void Tensor::set_data(const Tensor& data) const {
  if (any_sparse(*this, data)) {
    set_sparse_data(*this, data);
    return;
  }
  const bool leaf = is_leaf();
  if (requires_grad() && !is_continuous(data.dtype())) {
    fail<TypeError>("set_data: a tensor that requires grad cannot become {}", data.dtype());
  }
  if (!leaf && (data.sizes() != sizes() || data.dtype() != dtype() || data.device() != device())) {
    fail("set_data: only a leaf can change its shape, dtype or device");
  }
  if (is_same(data)) {
    return;
  }
  if (is_batched(*this) || is_batched(data)) {
    fail("set_data: vmap cannot replace the data of a batched tensor, or with one. Use copy_().");
  }
  TensorImpl& self = impl(*this);
  // A view may have this from its base, which it now leaves.
  self.layers = layers_of(self);
  self.dtype = data.dtype();
  self.inference = data.is_inference();
  rebind(*this, data);
  // Graphs that were recorded before keep the accumulator that they were made for.
  if (Accumulator* old = leaf ? find_accumulator(*this) : nullptr;
      old != nullptr && !old->suits(*this)) {
    auto* made = new Accumulator(*this);
    made->enabled = old->enabled.load();
    made->set_total(old->total());
    made->outputs[0].hooks = old->outputs[0].hooks;
    release(std::exchange(self.node, made));
  }
}

std::shared_ptr<autograd::GradFn> Tensor::grad_fn() const {
  return is_leaf() ? nullptr
                   : std::make_shared<NodeHandle>(gradient_edge(history_holder(*this)).node);
}

void Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph,
                      bool create_graph) const {
  autograd::backward({this, 1}, {&gradient, 1}, retain_graph, create_graph);
}

}  // namespace tenon
