#include "autograd/history.hpp"

#include <mutex>
#include <tenon/functions.hpp>

#include "dispatch/observer.hpp"
#include "tensor/overlap.hpp"

namespace tenon::detail {
namespace {

Node* node_of(const TensorImpl& tensor) { return static_cast<Node*>(tensor.node); }

void set_node(TensorImpl& tensor, Edge edge) {
  if (Node* old = node_of(tensor)) {
    // retain_grad() is about the tensor, and follows it.
    edge.node->outputs[edge.output].retained = std::move(old->outputs[tensor.node_output].retained);
    release(old);
  }
  tensor.node = edge.node.leak();
  tensor.node_output = edge.output;
}

/// A base after a write through a view: the new values there, and its old ones elsewhere.
class ViewWrite final : public Node {
 public:
  ViewWrite(const Tensor& view, Edge written)
      : edges_{gradient_edge(impl(view).base), std::move(written)},
        base_strides_(impl(view).base.strides()),
        view_sizes_(view.sizes()),
        view_strides_(view.strides()),
        view_offset_(impl(view).offset - impl(impl(view).base).offset) {
    output_.describe(impl(view).base);
    edges = edges_;
    outputs = {&output_, 1};
  }

  std::string name() const override { return "CopySlices"; }

  void apply(const BackwardStep& step) override {
    Tensor whole = std::move(step.gradients[0]);
    // Reusing the gradient keeps n writes to parts of one tensor from costing n whole copies.
    if (is_on(kAutogradLayer) || !same_strides(output_.shape, whole.strides(), base_strides_) ||
        !take_sole_ownership(whole)) {
      whole = allocate(*output_.device, output_.dtype, output_.shape, base_strides_).copy_(whole);
    }
    const Tensor part =
        whole.as_strided(view_sizes_, view_strides_, whole.storage_offset() + view_offset_);
    if (step.wanted[1] != 0) {
      step.results[1] = part.clone();
    }
    if (step.wanted[0] != 0) {
      part.zero_();
      step.results[0] = std::move(whole);
    }
  }

 private:
  std::array<Edge, 2> edges_;
  OutputInfo output_;
  Dims base_strides_;
  Dims view_sizes_;
  Dims view_strides_;
  int64_t view_offset_;
};

/// Derives a view from its base again, after the base's history has changed.
void refresh(const Tensor& view) {
  // Threads that only read the view may arrive here together.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  TensorImpl& stale = impl(view);
  const uint32_t current = impl(stale.base).history.load(std::memory_order_relaxed);
  if (stale.history.load(std::memory_order_relaxed) == current) {
    return;
  }
  if (stale.base.requires_grad()) {
    const ScopedValue recording(thread_state.layers, kAutogradLayer);
    const ScopedValue under_lock(is_unobserved, true);
    const Tensor fresh = stale.base.as_strided(view.sizes(), view.strides(), stale.offset);
    set_node(stale, gradient_edge(fresh));
  }
  stale.history.store(current, std::memory_order_release);
}

/// Whether every element of the view is one of its base's. as_strided can reach past a base that
/// was detached from part of a larger tensor.
bool stays_inside_base(const Tensor& view) {
  const Tensor& base = impl(view).base;
  if (view.numel() == 0 || base.numel() == 0) {
    return view.numel() == 0;
  }
  const Reach inner = reach(view.sizes(), view.strides());
  const Reach outer = reach(base.sizes(), base.strides());
  const int64_t shift = impl(view).offset - impl(base).offset;
  return inner.low + shift >= outer.low && inner.high + shift <= outer.high;
}

}  // namespace

Edge gradient_edge(const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  if (self.tracks_base && self.history.load(std::memory_order_acquire) !=
                              impl(self.base).history.load(std::memory_order_relaxed))
      [[unlikely]] {
    refresh(tensor);
  }
  if (!requires_grad(self)) {
    return {};
  }
  return {NodeRef::share(self.node), self.node_output};
}

void set_history(const Tensor& tensor, Edge edge) {
  set_node(impl(tensor), std::move(edge));
  impl(tensor).layers |= kAutogradLayer;
}

void check_recordable_write(std::string_view op, const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  const bool is_view = self.base.defined();
  if (is_view && !self.tracks_base) {
    fail(
        "{}: this view was made while autograd was not recording, so a write through it cannot be "
        "recorded. Make the view and the write under the same mode.",
        op);
  }
  const TensorImpl& root = is_view ? impl(self.base) : self;
  if (requires_grad(root) && node_of(root)->is_accumulator) {
    fail("{}: cannot change {}a leaf that requires grad in place. Do it under NoGradGuard.", op,
         is_view ? "a view of " : "");
  }
  if (is_view && tensor.numel() != 0 && !self_overlap(tensor) &&
      (self_overlap(self.base) || !stays_inside_base(tensor))) {
    fail(
        "{}: cannot record a write through this view: its base overlaps itself, or does not hold "
        "all of it",
        op);
  }
}

void record_write(const Tensor& tensor, Edge edge) {
  const TensorImpl& self = impl(tensor);
  const Tensor& root = self.base.defined() ? self.base : tensor;
  if (self.base.defined()) {
    edge = {NodeRef(new ViewWrite(tensor, std::move(edge)))};
  }
  set_history(root, std::move(edge));
  std::atomic<uint32_t>& history = impl(root).history;
  history.store(history.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

}  // namespace tenon::detail
