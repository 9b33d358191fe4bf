// Losses on the difference between an input and its target, which broadcast.
#include "ops/layers.hpp"

namespace tenon {
namespace {

Tensor difference(std::string_view op, const Tensor& input, const Tensor& target,
                  const Widened& wide) {
  broadcast_shapes(op, input.sizes(), target.sizes());
  const Tensor result = wide(input) - wide(target);
  require_floating(op, result.dtype());
  return result;
}

Tensor times_weight(std::string_view op, const Tensor& loss, const Tensor& weight) {
  if (weight.defined() && weight.sizes() != loss.sizes()) {
    fail<ValueError>("{}: expected a weight of the shape {}, not {}", op, loss.sizes(),
                     weight.sizes());
  }
  return weight.defined() ? loss * weight.to(loss.dtype()) : loss;
}

/// With a weight, the mean is a weighted one.
Tensor reduced_by_weight(std::string_view op, const Tensor& loss, const Tensor& weight,
                         std::string_view reduction, const Widened& wide, Out out) {
  const Tensor terms = times_weight(op, loss, weight);
  if (weight.defined() && reduction == "mean") {
    return deliver(op, wide.narrowed(terms.sum() / wide(weight).sum()), out);
  }
  return reduced_loss(op, terms, reduction, wide, out);
}

/// error^2 / 2 within `delta` of 0, continued by straight lines.
Tensor huber(const Tensor& error, double delta) {
  const Tensor size = abs(error);
  const Tensor is_near = size < delta;
  const Tensor near = where(is_near, error, 0);
  return where(is_near, near * near * 0.5, (size - delta / 2) * delta);
}

}  // namespace

/// (input - target)^2.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4] [3,4] -
/// @sample [5] [5] [5]:positive
Tensor mse_loss(const Tensor& input, const Tensor& target, std::string_view reduction /*= "mean"*/,
                const Tensor& weight /*= {}*/, Out out) {
  const Widened wide({input, target});
  const Tensor error = difference("mse_loss", input, target, wide);
  return reduced_by_weight("mse_loss", error * error, weight, reduction, wide, out);
}

/// |input - target|.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4]:positive [3,4]:negative - reduction=sum
Tensor l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction /*= "mean"*/,
               const Tensor& weight /*= {}*/, Out out) {
  const Widened wide({input, target});
  return reduced_by_weight("l1_loss", abs(difference("l1_loss", input, target, wide)), weight,
                           reduction, wide, out);
}

/// l1_loss less beta / 2, with its corner replaced by a parabola within `beta` of 0.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4] [3,4] beta=1.3
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      std::string_view reduction /*= "mean"*/, double beta /*= 1*/, Out out) {
  if (!(beta >= 0)) {
    fail("smooth_l1_loss: beta is {}; expected 0 or more", beta);
  }
  const Widened wide({input, target});
  const Tensor error = difference("smooth_l1_loss", input, target, wide);
  return reduced_loss("smooth_l1_loss", beta == 0 ? abs(error) : huber(error, beta) / beta,
                      reduction, wide, out);
}

/// Half the squared error within `delta` of 0, continued by straight lines.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4] [3,4] - delta=1.3 reduction=none
Tensor huber_loss(const Tensor& input, const Tensor& target,
                  std::string_view reduction /*= "mean"*/, double delta /*= 1*/,
                  const Tensor& weight /*= {}*/, Out out) {
  if (!(delta > 0)) {
    fail("huber_loss: delta is {}; expected more than 0", delta);
  }
  const Widened wide({input, target});
  const Tensor loss = huber(difference("huber_loss", input, target, wide), delta);
  return reduced_loss("huber_loss", times_weight("huber_loss", loss, weight), reduction, wide, out);
}

}  // namespace tenon
