#include "autograd/history.hpp"

#include <mutex>
#include <tenon/functions.hpp>

#include "autograd/boundary.hpp"
#include "autograd/tangents.hpp"
#include "dispatch/carried.hpp"
#include "dispatch/observer.hpp"
#include "ops/batched.hpp"
#include "ops/complex.hpp"
#include "runtime/forking.hpp"
#include "tensor/overlap.hpp"

namespace tenon::detail {
namespace {

[[noreturn]] void throw_sparse_history() {
  fail(
      "a sparse tensor that requires grad cannot be given to a hook, a custom function or a "
      "transform, or be the start of a backward pass. Use its values().");
}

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

/// A view and its base in one dtype: if only one is complex, that as pairs.
std::pair<Tensor, Tensor> with_base(const Tensor& view) {
  const Tensor& base = impl(view).base;
  if (view.dtype() == base.dtype()) [[likely]] {
    return {view, base};
  }
  return {view.is_complex() ? as_carrier(view) : view, base.is_complex() ? as_carrier(base) : base};
}

/// Where a view lies in its base.
class Part {
 public:
  explicit Part(const Tensor& given) : base_strides_(impl(given).base.strides()) {
    const auto [view, base] = with_base(given);
    sizes_ = view.sizes();
    strides_ = view.strides();
    offset_ = impl(view).offset - impl(base).offset;
    splits_view_ = view.dtype() != given.dtype();
    splits_base_ = base.dtype() != impl(given).base.dtype();
    for (const BatchDim& dim : batch_of(view)) {
      if (find_level(batch_of(base), dim.level) == nullptr) {
        sizes_.insert(levels_.size(), dim.size);
        strides_.insert(levels_.size(), dim.stride);
        levels_.push_back(dim.level);
      }
    }
  }

  bool suits(const Tensor& whole) const {
    return same_strides(whole.sizes(), whole.strides(), base_strides_);
  }

  /// A new tensor in the base's layout.
  Tensor allocate_whole(const OutputInfo& base) const {
    return allocate(*base.device, base.dtype, base.shape, base_strides_);
  }

  /// The same view of a tensor that is laid out as the base, with the examples that vmap has hidden
  /// in it, and not in the base, in sight.
  Tensor exposed_in(const Tensor& like_base) const {
    const Tensor whole = splits_base_ ? view_as_real(like_base) : like_base;
    const int64_t offset = whole.storage_offset() + offset_;
    return is_batched(whole) ? restrided(whole, sizes_, strides_, offset)
                             : whole.as_strided(sizes_, strides_, offset);
  }
  Tensor hide(Tensor part) const {
    for (const Level level : levels_) {
      part = hide_dim(part, level);
    }
    return splits_view_ ? from_pairs(part) : part;
  }
  Tensor expose(Tensor values) const {
    values = splits_view_ ? view_as_real(values) : values;
    for (size_t i = levels_.size(); i-- > 0;) {
      values = expose_dim(values, {levels_[i], sizes_[i]});
    }
    return values;
  }

 private:
  Dims base_strides_;
  Dims sizes_;
  Dims strides_;
  int64_t offset_;
  /// Whether that one alone is complex, and is counted in pairs.
  bool splits_view_;
  bool splits_base_;
  std::vector<Level> levels_;
};

/// A base after a write through a view: the new values there, and its old ones elsewhere.
class ViewWrite final : public Node {
 public:
  ViewWrite(const Tensor& view, Edge written)
      : edges_{gradient_edge(impl(view).base), std::move(written)}, part_(view) {
    output_.describe(impl(view).base);
    edges = edges_;
    outputs = {&output_, 1};
  }

  std::string name() const override { return "CopySlices"; }

  void apply(const BackwardStep& step) override {
    Tensor whole = std::move(step.gradients[0]);
    // Reusing the gradient keeps n writes to parts of one tensor from costing n whole copies.
    if (is_on(kAutogradLayer) || !part_.suits(whole) || !take_sole_ownership(whole)) {
      whole = empty_room_for(part_.allocate_whole(output_), {whole}).copy_(whole);
    }
    const Tensor part = part_.exposed_in(whole);
    if (step.wanted[1] != 0) {
      step.results[1] = part_.hide(part.clone());
    }
    if (step.wanted[0] != 0) {
      part.zero_();
      step.results[0] = std::move(whole);
    }
  }

  Tensor tangent(const Tensor& of_base, const Tensor& of_written) const {
    const Tensor written = of_written.defined() ? part_.expose(of_written) : Tensor();
    Tensor whole = empty_room_for(part_.allocate_whole(output_), {of_base, written});
    const auto set = [](const Tensor& target, const Tensor& values) {
      values.defined() ? target.copy_(values) : target.zero_();
    };
    set(whole, of_base);
    set(part_.exposed_in(whole), written);
    return whole;
  }

 private:
  std::array<Edge, 2> edges_;
  OutputInfo output_;
  Part part_;
};

NodeRef node_after_write(const Tensor& view, Edge written) {
  auto* write = new ViewWrite(view, std::move(written));
  NodeRef held(write);
  if (!in_forward_mode) [[likely]] {
    return held;
  }
  NodeRef node = needs_history(write->edges) ? held : make_tangent_holder(impl(view).base);
  RunningJvp::propagate(write->edges, node, [&](const std::vector<Tensor>& tangents) {
    return std::vector{write->tangent(tangents[0], tangents[1])};
  });
  return node;
}

/// Derives a view from its base again, after the base's history has changed.
void refresh(const Tensor& view) {
  // Threads that only read the view may arrive here together. A tangent's ops may come back.
  static std::recursive_mutex mutex;
  [[maybe_unused]] static const bool is_known = (free_after_fork(mutex), true);
  const std::scoped_lock lock(mutex);
  TensorImpl& stale = impl(view);
  const uint32_t current = impl(stale.base).history.load(std::memory_order_relaxed);
  if (stale.history.load(std::memory_order_relaxed) == current) {
    return;
  }
  if (stale.base.requires_grad()) {
    // The history of a view from outside is no part of a recording.
    const ScopedValue own(thread_state.recorder,
                          stale.recording == thread_state.recording ? recorder() : nullptr);
    const ScopedValue recording(thread_state.layers, kAutogradLayer);
    const ScopedValue under_lock(is_unobserved, true);
    const Part part(view);
    const Edge fresh = gradient_edge(part.hide(part.exposed_in(stale.base)));
    set_node(stale, fresh.node ? fresh : Edge{make_tangent_holder(view)});
  }
  stale.history.store(current, std::memory_order_release);
}

/// Whether every element of the view is one of its base's. as_strided can reach past a base that
/// was detached from part of a larger tensor.
bool stays_inside_base(const Tensor& given) {
  const auto [view, base] = with_base(given);
  return lies_within(view, base);
}

}  // namespace

bool lies_within(const Tensor& part, const Tensor& whole) {
  if (part.numel() == 0 || whole.numel() == 0) {
    return part.numel() == 0;
  }
  const Reach inner = reach(part.sizes(), part.strides());
  const Reach outer = reach(whole.sizes(), whole.strides());
  const int64_t shift = impl(part).offset - impl(whole).offset;
  return inner.low + shift >= outer.low && inner.high + shift <= outer.high;
}

Edge gradient_edge(const Tensor& tensor) {
  show_to_recorder(tensor);
  const TensorImpl& self = impl(tensor);
  if (self.tracks_base && self.history.load(std::memory_order_acquire) !=
                              impl(self.base).history.load(std::memory_order_relaxed))
      [[unlikely]] {
    refresh(tensor);
  }
  if (!requires_grad(self)) {
    if (self.sparse && tensor.requires_grad()) [[unlikely]] {
      throw_sparse_history();
    }
    return {};
  }
  return {NodeRef::share(self.node), self.node_output};
}

void set_history(const Tensor& tensor, Edge edge) {
  if (!is_strided(tensor)) [[unlikely]] {
    throw_sparse_history();
  }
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
  if (requires_grad(root) && node_of(root)->is_argument) {
    fail("{}: cannot change an argument that is being differentiated in place. Change a clone().",
         op);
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
    edge = {node_after_write(tensor, std::move(edge))};
  }
  if (impl(root).recording != thread_state.recording) {
    spoil_recording("it changes a tensor from outside in place, and autograd follows the change");
  }
  if (edge.node->forward_only && !requires_grad(impl(root))) [[unlikely]] {
    RunningJvp::note_write(root);
  }
  set_history(root, std::move(edge));
  std::atomic<uint32_t>& history = impl(root).history;
  history.store(history.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

}  // namespace tenon::detail
