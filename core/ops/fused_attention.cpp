// Attention as a fused op. Its backward op works the probabilities out again from the log-sum-exp,
// so nothing of the size rows x keys is kept.
#include "ops/fused_attention.hpp"

#include <cmath>

#include "dispatch/job.hpp"
#include "ops/layers.hpp"

namespace tenon::detail {
namespace {

/// The formulas for some consecutive rows of the queries, in float32 or float64. They can be
/// recorded.
class Attention {
 public:
  Attention(const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& mask,
            Attrs attrs)
      : scale(attrs[0].scalar().to<double>()),
        q(Widened(queries.dtype())(queries)),
        k(Widened(keys.dtype())(keys)),
        v(Widened(values.dtype())(values)),
        mask_(mask),
        causal_(attrs[1].integer() != 0) {}

  /// Some of the rows, with only the keys that causality lets them see.
  Attention part(int64_t first, int64_t count) const {
    const int64_t keys = causal_ ? std::min(k.size(2), first + count) : k.size(2);
    Attention rows = *this;
    rows.first_row_ = first;
    rows.q = q.narrow(2, first, count);
    rows.k = k.narrow(2, 0, keys);
    rows.v = v.narrow(2, 0, keys);
    rows.mask_ = mask_.defined() ? mask_.narrow(2, first, count).narrow(3, 0, keys) : mask_;
    return rows;
  }

  /// How many rows a decomposition takes at a time, for its scratch to stay near its operands.
  int64_t affordable_rows() const {
    constexpr int64_t kAlwaysAffordable = 1 << 20;
    const int64_t budget = std::max(q.numel() + k.numel() + v.numel(), kAlwaysAffordable);
    return std::max<int64_t>(budget / (q.size(0) * q.size(1) * k.size(2)), 1);
  }

  /// a @ b, where `a` has the queries' heads and `b` the keys'.
  Tensor times(const Tensor& a, const Tensor& b) const {
    return in_shape(matmul(grouped(a), b), Dims(a.sizes()).with(3, b.size(3)));
  }
  /// a^T @ b for two with the queries' heads, summed over the heads of each group.
  Tensor transposed_times(const Tensor& a, const Tensor& b) const {
    return matmul(grouped(a).transpose(2, 3), grouped(b));
  }

  Tensor scores() const {
    Tensor all = times(q * scale, k.transpose(2, 3));
    if (mask_.defined()) {
      all = room_for(std::move(all), {mask_}).add_(mask_);
    }
    if (causal_) {
      const Tensor rows = arange(first_row_, first_row_ + q.size(2), q.device()).unsqueeze(1);
      all += where(arange(k.size(2), q.device()) <= rows, zeros({}, q.options()), -INFINITY);
    }
    return all;
  }

  Tensor probabilities() const {
    const Tensor all = scores();
    if (!mask_.defined() || all.numel() == 0) {
      return softmax(all, 3);
    }
    const Tensor blind = all.detach().amax(3, true) == -INFINITY;
    return where(blind, 0, softmax(where(blind, 0, all), 3));
  }

  double scale;
  Tensor q;
  Tensor k;
  Tensor v;

 private:
  /// With the rows of the heads that share their keys one after another.
  Tensor grouped(const Tensor& x) const {
    const int64_t heads = k.size(1);
    return x.size(1) == heads
               ? x
               : x.reshape({x.size(0), heads, x.size(1) / heads * x.size(2), x.size(3)});
  }

  Tensor mask_;
  bool causal_;
  int64_t first_row_ = 0;
};

Tensor joined_rows(const std::vector<Tensor>& parts) {
  return parts.size() == 1 ? parts[0] : cat(parts, 2);
}

Results forward_by_rows(const Call& call) {
  const Attention whole(call.in(0), call.in(1), call.in(2), call.in(3), call.attrs);
  const int64_t rows = whole.q.size(2);
  std::vector<Tensor> outs;
  std::vector<Tensor> sums;
  for (int64_t first = 0, step = whole.affordable_rows(); first < rows; first += step) {
    const Attention part = whole.part(first, std::min(step, rows - first));
    const Tensor scores = part.scores();
    const Tensor top = scores.amax(3, true);
    const Tensor blind = top == -INFINITY;
    const Tensor probabilities = softmax(scores, 3);
    outs.push_back(where(blind, 0, part.times(probabilities, part.v)));
    sums.push_back(where(blind, top, top - log(probabilities.amax(3, true))));
  }
  return {joined_rows(outs), joined_rows(sums)};
}

Results backward_by_rows(const Call& call) {
  const Attention whole(call.in(1), call.in(2), call.in(3), call.in(4), call.attrs);
  const int64_t rows = whole.q.size(2);
  const Tensor deltas = (call.in(0) * call.in(5)).sum(3, true);
  const Tensor lse = where(call.in(6) == -INFINITY, INFINITY, call.in(6));
  std::vector<Tensor> grad_q;
  const Tensor grad_k = zeros(whole.k.sizes(), whole.k.options());
  const Tensor grad_v = zeros(whole.v.sizes(), whole.v.options());
  for (int64_t first = 0, step = whole.affordable_rows(); first < rows; first += step) {
    const int64_t count = std::min(step, rows - first);
    const Attention part = whole.part(first, count);
    const Tensor grad = call.in(0).narrow(2, first, count);
    const Tensor probabilities = part.scores().sub_(lse.narrow(2, first, count)).exp_();
    const Tensor by_scores = part.times(grad, part.v.transpose(2, 3))
                                 .sub_(deltas.narrow(2, first, count))
                                 .mul_(probabilities);
    grad_q.push_back(part.times(by_scores, part.k).mul_(part.scale));
    grad_k.narrow(2, 0, part.k.size(2)) += part.transposed_times(by_scores, part.q);
    grad_v.narrow(2, 0, part.k.size(2)) += part.transposed_times(probabilities, grad);
  }
  return {joined_rows(grad_q), grad_k.mul_(whole.scale), grad_v};
}

/// Checks q, k, v and the mask, which are the inputs from `first` on. Returns the shape of out.
Dims checked_result(const Call& call, size_t first) {
  const IntArrayRef q = call.in(first).sizes();
  const IntArrayRef k = call.in(first + 1).sizes();
  const IntArrayRef v = call.in(first + 2).sizes();
  if (q.size() != 4 || k.size() != 4 || v.size() != 4 || k[0] != q[0] || k[3] != q[3] ||
      v.slice(0, 3) != k.slice(0, 3) || (k[1] != q[1] && (k[1] == 0 || q[1] % k[1] != 0)) ||
      q[3] == 0 || v[3] == 0) {
    fail(
        "{}: q {}, k {} and v {} are not [b, h, rows, e], [b, g, keys, e] and [b, g, keys, w], "
        "with g dividing h, and e and w above 0",
        call.op.name, q, k, v);
  }
  expect_shape(call, first + 3, Dims(q).with(3, k[2]));
  return Dims(q).with(3, v[3]);
}

const Op attention_backward_op({
    .signature = "attention_backward(grad, q, k, v, mask?, out, lse: wide; scale: float, "
                 "causal: bool) -> grad_q, grad_k, grad_v",
    .id = 97,
    .doc = "With s as in attention, let p = exp(s - lse), or 0 in a row whose lse is -inf, and d = "
           "p * (grad @ v^T - delta), where delta is the sum of each row of grad * out. grad_q = "
           "scale * d @ k, grad_k = scale * d^T @ q and grad_v = p^T @ grad, the last two summed "
           "over the heads of a group. p and d may be rounded to a 16-bit T.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::normwise,
    .rounds_midway = true,
    .recorded = false,
    .shape =
        [](const Call& call, Inferred& result) {
          const Dims shape = checked_result(call, 1);
          expect_shape(call, 0, shape);
          expect_shape(call, 5, shape);
          expect_shape(call, 6, shape.with(3, 1));
          result.shapes = {call.in(1).sizes(), call.in(2).sizes(), call.in(3).sizes()};
        },
    .decompose = backward_by_rows,
    .samples = "[2,3,5,8] [2,3,5,8]:unit [2,3,7,8]:unit [2,3,7,8] - [2,3,5,8] [2,3,5,1]:positive "
               "scale=0.375 causal=false\n"
               "[1,4,9,3] [1,4,9,5]:unit [1,2,6,5]:unit [1,2,6,3] [1,4,9,6]:mask [1,4,9,3] "
               "[1,4,9,1]:mask scale=0.5 causal=true\n"
               "[1,2,3,4] [1,2,3,16]:unit [1,1,70,16]:unit [1,1,70,4] [1,2,3,70]:mask [1,2,3,4] "
               "[1,2,3,1]:positive scale=0.25 causal=false\n"
               "[1,1,35,8] [1,1,35,8]:unit [1,1,37,8]:unit [1,1,37,8] - [1,1,35,8] "
               "[1,1,35,1]:positive scale=0.25 causal=true",
});

Attention attention_at(const Point& at) {
  return {at.in(0), at.in(1), at.in(2), at.in(3), at.attrs()};
}

/// softmax's Jacobian, which is symmetric, times `v`.
Tensor through_softmax(const Tensor& probabilities, const Tensor& v) {
  return probabilities * (v - (probabilities * v).sum(3, true));
}

/// By q, k, v and the mask, in steps that can be recorded.
Results recorded_gradients(const Point& at, const Tensor& given) {
  const Attention a = attention_at(at);
  const Tensor grad = Widened(given.dtype())(given);
  const Tensor probabilities = a.probabilities();
  const Tensor by_scores = through_softmax(probabilities, a.times(grad, a.v.transpose(2, 3)));
  return {a.times(by_scores, a.k) * a.scale, a.transposed_times(by_scores, a.q) * a.scale,
          a.transposed_times(probabilities, grad), by_scores};
}

Results gradients(const Point& at, const Tensor& grad) {
  // lse has no history, so a backward pass that is recorded cannot use it.
  if (is_on(kAutogradLayer) || at.wants(3)) {
    return recorded_gradients(at, grad);
  }
  return call_for_all(attention_backward_op,
                      {grad, at.in(0), at.in(1), at.in(2), at.in(3), at.result(), at.out(1)},
                      at.attrs());
}

template <size_t kInput>
Tensor tangent_by(const Point& at, const Tensor& given) {
  const Attention a = attention_at(at);
  Tensor tangent = Widened(given.dtype())(given);
  if (kInput == 2) {
    return a.times(a.probabilities(), tangent);
  }
  if (kInput != 3) {
    tangent = a.times(kInput == 0 ? tangent : a.q, (kInput == 1 ? tangent : a.k).transpose(2, 3)) *
              a.scale;
  }
  return a.times(through_softmax(a.probabilities(), tangent), a.v);
}

template <size_t kInput>
constexpr Derivative kByInput{
    reads::in0 | reads::in1 | reads::in2 | reads::in3 | reads::result | reads::out1,
    share_of<gradients, kInput>, tangent_by<kInput>};

}  // namespace

const Op attention_op({
    .signature = "attention(q, k, v, mask?; scale: float, causal: bool) -> out, lse: wide",
    .id = 96,
    .doc = "out = softmax(s) @ v and lse = log(sum(exp(s))) over each row of s = scale * q @ k^T + "
           "mask. q is [b, h, rows, e], k [b, g, keys, e], v [b, g, keys, w], the mask [b, h, "
           "rows, keys], often with strides of 0, out [b, h, rows, w] and lse [b, h, rows, 1]. g "
           "divides h, and head i of q uses head i / (h / g) of k and v. If `causal`, s is -inf "
           "where the key's position is greater than the row's. A row of only -inf gives zeros and "
           "an lse of -inf. A key that is masked and not finite may or may not give NaN. The "
           "probabilities may be rounded to a 16-bit T.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::normwise,
    .rounds_midway = true,
    .autocast = AutocastClass::lower,
    .shape =
        [](const Call& call, Inferred& result) {
          result.shapes[0] = checked_result(call, 0);
          result.shapes[1] = result.shapes[0].with(3, 1);
        },
    .when_empty =
        [](const Call& call) {
          fill_with(call.out(0), 0);
          fill_with(call.out(1), -INFINITY);
        },
    .decompose = forward_by_rows,
    .derivatives = {kByInput<0>, kByInput<1>, kByInput<2>, kByInput<3>},
    .samples = "[2,3,5,8]:unit [2,3,7,8]:unit [2,3,7,8] - scale=0.375 causal=false\n"
               "[1,4,9,5]:unit [1,2,6,5]:unit [1,2,6,3] [1,4,9,6]:mask scale=0.5 causal=true\n"
               "[1,2,1,16] [1,1,70,16]:unit [1,1,70,4] [1,2,1,70]:mask scale=0.25 causal=false\n"
               "[1,1,35,8]:unit [1,1,37,8]:unit [1,1,37,8] - scale=0.25 causal=true\n"
               "[1,2,5,4]:unit [1,2,2,4]:unit [1,2,2,3] [1,2,5,2]:mask scale=1 causal=false\n"
               "[1,2,3,4] [1,2,0,4] [1,2,0,3] - scale=0.5 causal=false",
});

Tensor attention_with_dropout(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask,
                              Attrs attrs, double dropout_p) {
  const Attention a(q, k, v, mask, attrs);
  return a.times(dropout(a.probabilities(), dropout_p, true), a.v);
}

}  // namespace tenon::detail
