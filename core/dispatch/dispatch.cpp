#include "dispatch/dispatch.hpp"

#include "dispatch/outputs.hpp"

namespace tenon::detail {
namespace {

void check_defined(std::string_view op, Out out) {
  if (!out.tensor->defined()) {
    fail("{}: the output is an undefined tensor", op);
  }
}

/// A call that has just been made, with everything at hand.
class LivePoint final : public Point {
 public:
  LivePoint(const Call& call, size_t input) : call_(call), input_(input) {}

  const Tensor& in(size_t i) const override { return call_.in(i); }
  const Tensor& out(size_t i) const override { return call_.out(i); }
  IntArrayRef input_shape() const override { return call_.in(input_).sizes(); }
  IntArrayRef result_shape() const override { return call_.out().sizes(); }
  BatchDims input_batch() const override { return batch_of(call_.in(input_)); }
  Attrs attrs() const override { return call_.attrs; }
  bool wants(size_t input) const override { return input == input_; }

 private:
  const Call& call_;
  size_t input_;
};

}  // namespace

Tensor (*deliver_sparse)(std::string_view op, const Tensor& result, Out out) = nullptr;

void refuse_sparse_operands(const Call& call) {
  const auto is_sparse = [](const Tensor& operand) { return any_sparse(operand); };
  if (call.op.kind != OpKind::composite &&
      (std::ranges::any_of(call.inputs, is_sparse) ||
       std::ranges::any_of(call.outputs, [&](const Tensor* x) { return is_sparse(*x); }))) {
    throw_sparse(call.op.name);
  }
}

Tensor call(const Op& op, Inputs inputs, Attrs attrs, Out out) {
  Tensor result;
  if (out) {
    check_defined(op.name, out);
  }
  // The handle of an output that is defined is never assigned to.
  Tensor* const output = out ? const_cast<Tensor*>(out.tensor) : &result;
  dispatch({op, inputs, attrs, {&output, 1}, out.resizes});
  return result;
}

Results call_for_all(const Op& op, Inputs inputs, Attrs attrs) {
  Results results;
  const std::array<Tensor*, kMaxOutputs> outputs = {results.data(), &results[1], &results[2],
                                                    &results[3]};
  dispatch({op, inputs, attrs, {outputs.data(), op.outputs.size()}});
  return results;
}

Tensor deliver(std::string_view op, Tensor result, Out out) {
  if (!out) {
    return result;
  }
  check_defined(op, out);
  if (any_sparse(result, *out.tensor)) [[unlikely]] {
    return deliver_sparse(op, result, out);
  }
  check_output(op, *out.tensor, *impl(result).device, result.dtype(), result.sizes(), out.resizes);
  resize_output(*out.tensor, result.sizes());
  static const Op& copy = *find_op(TENON_OP_COPY);
  return call(copy, {result}, {}, in_place(*out.tensor));
}

Tensor jvp(const Call& made, std::span<const Tensor> tangents) {
  static const Op& add = *find_op(TENON_OP_ADD);
  const Tensor& result = made.out();
  Tensor total;
  for (size_t i = 0; i < tangents.size() && is_continuous(result.dtype()); ++i) {
    const Derivative& derivative = made.op.derivatives[i];
    if (tangents[i].defined() && derivative.vjp != nullptr) {
      const Derivative::Rule rule = derivative.jvp != nullptr ? derivative.jvp : derivative.vjp;
      const bool is_promoted = result.is_complex() && made.op.family == Family::elementwise;
      const Tensor share =
          rule(LivePoint(made, i), is_promoted ? tangents[i].to(result.dtype()) : tangents[i]);
      total = total.defined() ? call(add, {total, share}) : share;
    }
  }
  if (!total.defined() || (total.sizes() == result.sizes() && total.dtype() == result.dtype() &&
                           total.device() == result.device())) {
    return total;
  }
  Tensor whole = allocate(*impl(result).device, result.dtype(), result.sizes());
  whole = is_batched(total) ? allocate_for_each(whole, batch_of(total)) : whole;
  whole.copy_(total);
  return whole;
}

}  // namespace tenon::detail
