// Loss functions. `reduction` is "mean", "sum" or "none".
#include "ops/define.hpp"

namespace tenon {
namespace {

int64_t class_dim(const Tensor& input) { return input.dim() < 2 ? 0 : 1; }

void check_classes(std::string_view op, const Tensor& input, const Tensor& target,
                   const Tensor& weight, std::string_view reduction) {
  if (reduction != "mean" && reduction != "sum" && reduction != "none") {
    fail(R"({}: the reduction is "{}"; expected "mean", "sum" or "none")", op, reduction);
  }
  if (!input.is_floating_point() || target.dtype() != kInt64) {
    fail<TypeError>("{}: expected a floating-point input and an int64 target, not {} and {}", op,
                    input.dtype(), target.dtype());
  }
  Dims expected = input.sizes();
  if (input.dim() > 0) {
    expected.erase(class_dim(input));
  }
  if (input.dim() == 0 || target.sizes() != expected) {
    fail("{}: an input of the shape {} needs classes, and a target of the shape {}, not {}", op,
         input.sizes(), expected, target.sizes());
  }
  if (weight.defined() && weight.sizes() != input.sizes().slice(class_dim(input), 1)) {
    fail("{}: expected a weight for each of {} classes, not the shape {}", op,
         input.size(class_dim(input)), weight.sizes());
  }
}

}  // namespace

/// The negated log-probability of each target's class. Classes are dimension 1.
/// @op accuracy=normwise autocast=float32
/// @sample [5,4]:negative [5]:index(4) -
/// @sample [3,4,2]:negative [3,2]:index(4) [4]:positive reduction=none ignore_index=1
/// @sample [6,3]:negative [6]:index(3) [3]:positive reduction=sum
Tensor nll_loss(const Tensor& input, const Tensor& target, const Tensor& weight /*= {}*/,
                std::string_view reduction /*= "mean"*/, int64_t ignore_index /*= -100*/, Out out) {
  check_classes("nll_loss", input, target, weight, reduction);
  const Widened wide(input.dtype());
  const int64_t dim = class_dim(input);
  const Tensor ignored = target == ignore_index;
  const Tensor classes = where(ignored, 0, target);
  const Tensor picked = wide(input.gather(dim, classes.unsqueeze(dim)).squeeze(dim));
  const Tensor own_weight =
      weight.defined() ? wide(weight).index_select(0, classes.flatten()).view(target.sizes())
                       : ones({}, picked.options());
  const Tensor weights = where(ignored, 0, own_weight);
  Tensor loss = where(ignored, 0, -picked * weights);
  if (reduction != "none") {
    loss = reduction == "sum" ? loss.sum() : loss.sum() / weights.sum();
  }
  return deliver("nll_loss", wide.narrowed(loss), out);
}

/// nll_loss of the log_softmax of `input`.
/// @op accuracy=normwise autocast=float32
/// @sample [5,4] [5]:index(4) -
Tensor cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight /*= {}*/,
                     std::string_view reduction /*= "mean"*/, int64_t ignore_index /*= -100*/,
                     Out out) {
  check_classes("cross_entropy", input, target, weight, reduction);
  const Widened wide(input.dtype());
  const Tensor log_probabilities = log_softmax(wide(input), class_dim(input));
  return deliver(
      "cross_entropy",
      wide.narrowed(nll_loss(log_probabilities, target, weight, reduction, ignore_index)), out);
}

}  // namespace tenon
