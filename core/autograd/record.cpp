// The autograd layer: it turns a call into a node, by the op's own derivative rules.
#include <cctype>
#include <mutex>
#include <tenon/functions.hpp>

#include "autograd/saved_tensor.hpp"
#include "autograd/tangents.hpp"
#include "dispatch/dispatch.hpp"
#include "dispatch/job.hpp"

namespace tenon::detail {
namespace {

constexpr size_t kSavedCount = kMaxRecordedInputs + kMaxRecordedOutputs;
/// The inputs, then the outputs, as in Reads.
using SavedValues = std::array<Tensor, kSavedCount>;

bool holds_complex(const Tensor& value) { return value.defined() && value.is_complex(); }

class SavedPoint final : public Point {
 public:
  SavedPoint(const SavedValues& values, Attrs attrs, const Node& node, const BackwardStep& step)
      : values_(values), attrs_(attrs), node_(node), step_(step) {}

  void turn_to(size_t input) { edge_ = &node_.edges[input]; }

  const Tensor& in(size_t i) const override { return values_[i]; }
  const Tensor& out(size_t i) const override { return values_[kMaxRecordedInputs + i]; }
  IntArrayRef input_shape() const override { return edge_->node->outputs[edge_->output].shape; }
  IntArrayRef result_shape() const override { return node_.outputs[0].shape; }
  BatchDims input_batch() const override {
    return dims_of(edge_->node->outputs[edge_->output].batch);
  }
  Attrs attrs() const override { return attrs_; }
  bool wants(size_t input) const override { return step_.wanted[input] != 0; }

 private:
  const SavedValues& values_;
  Attrs attrs_;
  const Node& node_;
  const BackwardStep& step_;
  const Edge* edge_ = nullptr;
};

class OpNode final : public Node {
 public:
  /// Before the call is made, while the inputs still hold their values.
  explicit OpNode(const Call& call) : op_(call.op) {
    const Tensor& output = call.out();
    bool replaces_history = output.defined() && !impl(output).base.defined();
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (op_.derivatives[i].vjp != nullptr && call.in(i).defined()) {
        edges_[i] = gradient_edge(call.in(i));
        reads_ |= edges_[i].node ? op_.derivatives[i].reads : reads::nothing;
        replaces_history = replaces_history && !output.is_same(call.in(i));
      }
    }
    // What an output held before stays in the graph, with a gradient of zero.
    if (replaces_history) {
      edges_[call.inputs.size()] = gradient_edge(output);
    }
    edges = {edges_.data(), call.inputs.size() + (replaces_history ? 1 : 0)};
    outputs = {&output_, 1};
    keep_attrs(call.attrs);
    reads_ &= op_.reads_at_most != nullptr ? op_.reads_at_most(call) : reads_;
    for (size_t i = 0; i < call.inputs.size() && reads_ != reads::nothing; ++i) {
      if ((reads_ >> i & 1) != 0 && call.in(i).defined()) {
        save_input(call, i);
      }
    }
  }

  void finish(const Call& call) {
    output_.describe(call.out());
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if ((reads_ >> (kMaxRecordedInputs + i) & 1) != 0) {
        saved_[kMaxRecordedInputs + i].save(op_.name, call.out(i), checkpoint_);
      }
    }
  }

  std::string name() const override {
    std::string camel;
    for (size_t i = 0; i < op_.name.size(); ++i) {
      if (const char c = op_.name[i]; c != '_') {
        camel += i == 0 || op_.name[i - 1] == '_' ? static_cast<char>(std::toupper(c)) : c;
      }
    }
    return camel + "Backward";
  }

  void check() override {
    if (reads_ != reads::nothing) {
      const std::scoped_lock lock(lock_);
      check_saved();
    }
  }

  void apply(const BackwardStep& step) override {
    const SavedValues values = take_saved(step.keeps_graph);
    // Rules multiply by the derivative, and a complex gradient is to take its conjugate.
    const bool conjugates = is_complex(output_.dtype) && std::ranges::any_of(values, holds_complex);
    Tensor& gradient = step.gradients[0];
    if (conjugates) [[unlikely]] {
      gradient = conj(gradient);
    }
    SavedPoint at(values, {attrs_.data(), op_.attrs.size()}, *this, step);
    for (size_t i = 0; i < edges.size(); ++i) {
      if (step.wanted[i] == 0) {
        continue;
      }
      at.turn_to(i);
      step.results[i] = i < op_.inputs.size() ? op_.derivatives[i].vjp(at, gradient)
                                              : zeros(at.input_shape(), gradient.options());
      if (conjugates) [[unlikely]] {
        step.results[i] = conj(step.results[i]);
      }
    }
  }

 private:
  void keep_attrs(Attrs attrs) {
    size_t total = 0;
    for (const Attr& attr : attrs) {
      total += attr.kind() == TENON_ATTR_INTS ? attr.list().size() : 0;
    }
    lists_.reserve(total);
    for (size_t i = 0; i < attrs.size(); ++i) {
      attrs_[i] = attrs[i];
      if (attrs[i].kind() == TENON_ATTR_INTS) {
        const IntArrayRef list = attrs[i].list();
        attrs_[i] = IntArrayRef(lists_.data() + lists_.size(), list.size());
        lists_.insert(lists_.end(), list.begin(), list.end());
      }
    }
  }

  void save_input(const Call& call, size_t i) {
    const Tensor& input = call.in(i);
    saved_[i].save(op_.name, input, checkpoint_);
    const auto writes_to_it = [&](const Tensor* output) {
      return output->defined() && impl(*output).storage.get() == impl(input).storage.get();
    };
    if (std::ranges::any_of(call.outputs, writes_to_it)) {
      saved_[i].save(op_.name, converted(input, input.dtype()), checkpoint_);
    }
  }

  /// Needs `lock_`.
  void check_saved() const {
    if (freed_) {
      throw_freed_graph(op_.name);
    }
    for (size_t i = 0; i < op_.inputs.size(); ++i) {
      saved_[i].check(op_.name, op_.inputs[i].name);
    }
    for (size_t i = 0; i < op_.outputs.size(); ++i) {
      saved_[kMaxRecordedInputs + i].check(op_.name, i == 0 ? "result" : op_.outputs[i].name);
    }
  }

  SavedValues take_saved(bool keep) {
    SavedValues values;
    if (reads_ == reads::nothing) {
      return values;
    }
    std::array<uint32_t, kSavedCount> slots{};
    std::unique_lock lock(lock_);
    check_saved();
    for (size_t i = 0; i < kSavedCount; ++i) {
      if ((reads_ >> i & 1) == 0) {
        continue;
      }
      values[i] = saved_[i].value();
      slots[i] = saved_[i].slot();
      if (!keep) {
        saved_[i] = {};
      }
    }
    freed_ = !keep;
    const CheckpointRef checkpoint = keep ? checkpoint_ : std::exchange(checkpoint_, nullptr);
    // Recomputing runs the program's own code, for any length of time.
    lock.unlock();
    for (size_t i = 0; checkpoint && i < kSavedCount; ++i) {
      if (slots[i] != 0) {
        values[i] = recomputed(*checkpoint, slots[i], op_.name);
      }
    }
    for (size_t i = 0; is_on(kAutogradLayer) && i <= kMaxRecordedInputs; ++i) {
      if (values[i].defined()) {
        values[i] = with_history(values[i],
                                 i < kMaxRecordedInputs ? edges_[i] : Edge{NodeRef::share(this)});
      }
    }
    return values;
  }

  const Op& op_;
  std::array<Edge, kMaxRecordedInputs + 1> edges_;
  OutputInfo output_;
  std::array<Attr, kMaxRecordedAttrs> attrs_;
  std::vector<int64_t> lists_;
  Reads reads_ = reads::nothing;
  /// Guards the rest, as several threads may run backward through one graph.
  SpinLock lock_;
  bool freed_ = false;
  std::array<SavedTensor, kSavedCount> saved_;
  CheckpointRef checkpoint_;
};

bool needs_node(const Call& call) {
  const Tensor& output = call.out();
  if (output.defined()) {
    if (!is_continuous(output.dtype())) {
      return false;
    }
    const TensorImpl& written = impl(output);
    if (requires_grad(written) || (written.base.defined() && requires_grad(impl(written.base)))) {
      return true;
    }
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.op.derivatives[i].vjp != nullptr && call.in(i).defined() &&
        requires_grad(impl(call.in(i)))) {
      return true;
    }
  }
  return false;
}

/// Makes the call, and gives the node of its result.
NodeRef recorded(const Call& call) {
  auto* node = new OpNode(call);
  NodeRef held(node);
  dispatch_below(kAutogradLayer, call);
  node->finish(call);
  return held;
}

bool is_followed(const Edge& edge) {
  return edge.node && RunningJvp::follows(edge.node->outputs[edge.output]);
}

bool has_tangents(const Call& call) {
  const auto has_one = [](const Tensor& x) { return x.defined() && is_followed(gradient_edge(x)); };
  return has_one(call.out()) || std::ranges::any_of(call.inputs, has_one);
}

/// The same inside jvp. There is no node if nothing follows the result.
NodeRef recorded_with_tangents(const Call& given) {
  const Tensor& written = given.out();
  const bool in_place = written.defined();
  Operands operands(given);
  std::vector<Edge> edges(given.inputs.size());
  for (size_t i = 0; i < edges.size(); ++i) {
    const Tensor& input = given.in(i);
    if (!input.defined() || is_number(input)) {
      continue;
    }
    // The rules need what the input held before.
    if (in_place && impl(input).storage.get() == impl(written).storage.get()) {
      operands.replace_input(i, input.clone());
    }
    edges[i] = given.op.derivatives[i].vjp != nullptr ? gradient_edge(operands.in(i)) : Edge();
  }
  const Call& call = operands.call();
  NodeRef node;
  if (needs_history(edges) || (in_place && needs_history(std::array{gradient_edge(written)}))) {
    node = recorded(call);
  } else {
    dispatch_below(kAutogradLayer, call);
    if (!in_place && std::ranges::none_of(edges, is_followed)) {
      return {};
    }
    node = make_tangent_holder(call.out());
  }
  const Tensor result = with_history(call.out(), {node});
  Operands made(call);
  made.replace_output(0, result);
  RunningJvp::propagate(edges, node, [&](const std::vector<Tensor>& tangents) {
    return std::vector{jvp(made.call(), tangents)};
  });
  return node;
}

void record(const Call& call) {
  if (!needs_node(call)) {
    dispatch_below(kAutogradLayer, call);
    return;
  }
  if (in_forward_mode && skips_history && !has_tangents(call)) [[unlikely]] {
    const WithoutLayers unrecorded(kAutogradLayer);
    dispatch_below(kAutogradLayer, call);
    return;
  }
  const bool in_place = call.out().defined();
  if (in_place) {
    check_recordable_write(call.op.name, call.out());
  }
  Edge edge{in_forward_mode ? recorded_with_tangents(call) : recorded(call)};
  if (in_place) {
    record_write(call.out(), std::move(edge));
  } else if (edge.node) {
    set_history(call.out(), std::move(edge));
  }
}

const LayerRegistration autograd_layer(kAutogradLayer, record);

}  // namespace
}  // namespace tenon::detail
