// Cross-entropy from logits as a fused op, which keeps no log-probabilities for its backward op.
#include "ops/cross_entropy.hpp"

#include "ops/layers.hpp"

namespace tenon::detail {
namespace {

/// The targets as a column that can index the logits.
struct Targets {
  Targets(const Tensor& target, Attrs attrs)
      : ignored(target.unsqueeze(1) == attrs[0].integer()),
        classes(where(ignored, 0, target.unsqueeze(1))) {}

  /// grad * (probabilities - one_hot(target)), and zeros in the rows that are ignored.
  Tensor gradient(const Tensor& grad, const Tensor& probabilities) const {
    const Tensor column = grad.unsqueeze(1);
    return where(ignored, 0,
                 room_for(probabilities * column, {classes}).scatter_add_(1, classes, -column));
  }

  Tensor ignored;
  Tensor classes;
};

/// Checks the logits, and that the other inputs have one element for each of their rows.
IntArrayRef checked_rows(const Call& call, size_t logits) {
  const IntArrayRef shape = call.in(logits).sizes();
  if (shape.size() != 2 || shape[1] == 0) {
    fail("{}: expected logits of the shape [rows, classes] with a class or more, not {}",
         call.op.name, shape);
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    expect_shape(call, i, i == logits ? shape : shape.slice(0, 1));
  }
  return shape.slice(0, 1);
}

const Op cross_entropy_backward_op({
    .signature = "cross_entropy_backward(grad: wide, x, target: int64, top: wide, log_sum: wide; "
                 "ignore_index: int) -> out",
    .id = 102,
    .doc = "grad[i] * exp((x[i, j] - top[i]) - log_sum[i]), less grad[i] where j is target[i]. A "
           "row whose target is `ignore_index` is all 0; other targets are checked as in "
           "cross_entropy. A result that is not finite may be NaN or either infinity.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::normwise,
    .either_non_finite = true,
    .recorded = false,
    .shape =
        [](const Call& call, Inferred& result) {
          checked_rows(call, 1);
          result.shapes[0] = call.in(1).sizes();
        },
    .decompose = [](const Call& call) -> Results {
      const Tensor shifted = call.in(1) - call.in(3).unsqueeze(1);
      return Targets(call.in(2), call.attrs)
          .gradient(call.in(0), shifted.sub_(call.in(4).unsqueeze(1)).exp_());
    },
    .samples = "[5] [5,19] [5]:index(19) [5]:positive [5]:positive ignore_index=-100\n"
               "[17] [17,3] [17]:index(3) [17]:unit [17]:positive ignore_index=1\n"
               "[2] [2,259] [2]:index(259) [2]:positive [2]:positive ignore_index=-1",
});

/// The gradient of each row's loss, times `v`, in steps that can be recorded.
Tensor recorded_gradient(const Point& at, const Tensor& v) {
  const Tensor x = Widened(at.in(0).dtype())(at.in(0));
  return Targets(at.in(1), at.attrs()).gradient(v, softmax(x, 1));
}

}  // namespace

const Op cross_entropy_op({
    .signature = "cross_entropy(x, target: int64; ignore_index: int) -> loss: wide, top: wide, "
                 "log_sum: wide",
    .id = 101,
    .doc =
        "For logits x [rows, classes], and the others [rows]: top is the maximum of each row, or "
        "NaN if it holds one, log_sum = log(sum(exp(x - top))), and loss = log_sum - (x[target] "
        "- top). The two stay apart because their sum would round log_sum away under large "
        "logits. A target equal to `ignore_index` gives a loss of 0; any other outside the "
        "classes is a bad index.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::normwise,
    .autocast = AutocastClass::float32,
    .shape = [](const Call& call, Inferred& result) { result.shapes.fill(checked_rows(call, 0)); },
    .decompose = [](const Call& call) -> Results {
      const Targets targets(call.in(1), call.attrs);
      const Tensor top = call.in(0).amax(1, true);
      const Tensor shifted = call.in(0) - top;
      const Tensor picked = shifted.gather(1, targets.classes);
      const Tensor log_sum = shifted.exp_().sum(1, true).log_();
      return {where(targets.ignored, 0, log_sum - picked).squeeze(1), top.squeeze(1),
              log_sum.squeeze(1)};
    },
    .derivatives = {{{
        reads::in0 | reads::in1 | reads::out1 | reads::out2,
        [](const Point& at, const Tensor& v) {
          // The saved sums have no history, so a backward pass that is recorded cannot use them.
          return is_on(kAutogradLayer)
                     ? recorded_gradient(at, v)
                     : call(cross_entropy_backward_op,
                            {v, at.in(0), at.in(1), at.out(1), at.out(2)}, at.attrs());
        },
        [](const Point& at, const Tensor& v) {
          return (recorded_gradient(at, ones_like(at.result())) * v).sum(1);
        },
    }}},
    .samples = "[5,19] [5]:index(19) ignore_index=-100\n"
               "[17,3] [17]:index(3) ignore_index=1\n"
               "[2,259] [2]:index(259) ignore_index=-1\n"
               "[3,7]:offset [3]:index(7) ignore_index=-100",
});

}  // namespace tenon::detail
