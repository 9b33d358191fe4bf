// Softmax and its logarithm.
#include "ops/define.hpp"

namespace tenon {
namespace {

/// `own` with what these four ops share.
OpDefinition over_lines(OpDefinition own) {
  own.family = Family::along_dim;
  own.dtypes = dtypes::floating;
  own.accuracy = Accuracy::normwise;
  own.shape = [](const Call& call, Inferred& result) {
    checked_dim(call);
    if (call.inputs.back()->sizes() != call.in(0).sizes()) {
      fail("{}: the shapes {} and {} differ", call.op.name, call.in(0).sizes(), call.in(1).sizes());
    }
    result.shapes[0] = call.in(0).sizes();
  };
  return own;
}

Tensor line_sum(const Tensor& x, Attrs attrs) { return x.sum(attrs[0].integer(), true); }

Tensor below_maximum(const Call& call) {
  return call.in(0) - call.in(0).amax(call.integer(0), true);
}

/// log_softmax's Jacobian times `v`.
Tensor less_its_mean(const Tensor& v, const Tensor& log_weights, Attrs attrs) {
  return v - line_sum(v * exp(Widened(v.dtype())(log_weights)), attrs);
}

const Op softmax_backward_op(over_lines({
    .signature = "softmax_backward(grad, result; dim: int) -> out",
    .id = 72,
    .doc = "result * (grad - sum(grad * result)), summed along `dim`.",
    .decompose = [](const Call& call) -> Results {
      return call.in(1) * (call.in(0) - line_sum(call.in(0) * call.in(1), call.attrs));
    },
    .derivatives = {{
        {reads::in1,
         [](const Point& at, const Tensor& v) {
           return call(softmax_backward_op, {v, at.in(1)}, at.attrs());
         }},
        {reads::in0 | reads::in1,
         [](const Point& at, const Tensor& v) {
           const Tensor grad = Widened(v.dtype())(at.in(0));
           return v * (grad - line_sum(grad * at.in(1), at.attrs())) -
                  grad * line_sum(v * at.in(1), at.attrs());
         },
         [](const Point& at, const Tensor& v) {
           const Tensor grad = Widened(v.dtype())(at.in(0));
           return v * (grad - line_sum(grad * at.in(1), at.attrs())) -
                  at.in(1) * line_sum(v * grad, at.attrs());
         }},
    }},
    .samples = "[3,7] [3,7]:unit dim=1\n[5,2,3] [5,2,3]:unit dim=0",
}));

const Op log_softmax_backward_op(over_lines({
    .signature = "log_softmax_backward(grad, result; dim: int) -> out",
    .id = 73,
    .doc = "grad - exp(result) * sum(grad), summed along `dim`.",
    .decompose = [](const Call& call) -> Results {
      return call.in(0) - exp(call.in(1)) * line_sum(call.in(0), call.attrs);
    },
    .derivatives = {{
        {reads::in1,
         [](const Point& at, const Tensor& v) { return less_its_mean(v, at.in(1), at.attrs()); },
         [](const Point& at, const Tensor& v) {
           return call(log_softmax_backward_op, {v, at.in(1)}, at.attrs());
         }},
        {reads::in0 | reads::in1,
         [](const Point& at, const Tensor& v) {
           const Widened wide(v.dtype());
           return -v * exp(wide(at.in(1))) * line_sum(wide(at.in(0)), at.attrs());
         }},
    }},
    .samples = "[3,7] [3,7]:negative dim=1\n[5,2,3] [5,2,3]:negative dim=0",
}));

const Op softmax_op(over_lines({
    .signature = "softmax(x; dim: int) -> out",
    .id = 70,
    .doc = "exp(x) / sum(exp(x)), summed along `dim`, without overflow. A line that holds NaN or "
           "+inf, or only -inf, gives NaN throughout.",
    .autocast = AutocastClass::float32,
    .decompose = [](const Call& call) -> Results {
      const Tensor powers = below_maximum(call).exp_();
      return powers.div_(line_sum(powers, call.attrs));
    },
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) {
                        return call(softmax_backward_op, {v, at.result()}, at.attrs());
                      }}}},
    .samples = "[3,7] dim=1\n[5,2,3] dim=0\n[2,0] dim=1",
}));

const Op log_softmax_op(over_lines({
    .signature = "log_softmax(x; dim: int) -> out",
    .id = 71,
    .doc = "x - log(sum(exp(x))), summed along `dim`, without overflow. NaN as in softmax.",
    .autocast = AutocastClass::float32,
    .decompose = [](const Call& call) -> Results {
      const Tensor shifted = below_maximum(call);
      return shifted.sub_(line_sum(exp(shifted), call.attrs).log_());
    },
    .derivatives = {{{
        reads::result,
        [](const Point& at, const Tensor& v) {
          return call(log_softmax_backward_op, {v, at.result()}, at.attrs());
        },
        [](const Point& at, const Tensor& v) { return less_its_mean(v, at.result(), at.attrs()); },
    }}},
    .samples = "[3,7] dim=1\n[5,2,3] dim=0",
}));

Tensor along(const Op& op, const Tensor& self, int64_t dim, std::optional<DType> dtype, Out out) {
  dim = wrap_dim(op.name, dim, self.dim());
  // A dtype that was asked for is not autocast's to change.
  const WithoutLayers as_asked(dtype ? kAutocastLayer : 0);
  const Tensor x = self.to(dtype.value_or(self.dtype()));
  if (x.dim() == 0) {
    return deliver(op.name, in_shape(call(op, {with_a_dim(x)}, {0}), {}), out);
  }
  return call(op, {x}, {dim}, out);
}

}  // namespace

/// @op method out
Tensor softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype /*= {}*/, Out out) {
  return along(softmax_op, self, dim, dtype, out);
}

/// @op method out
Tensor log_softmax(const Tensor& self, int64_t dim, std::optional<DType> dtype /*= {}*/, Out out) {
  return along(log_softmax_op, self, dim, dtype, out);
}

}  // namespace tenon
