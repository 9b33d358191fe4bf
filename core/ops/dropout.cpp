// The variants of dropout: of whole channels, and for self-normalising networks.
#include <cmath>

#include "ops/layers.hpp"

namespace tenon {
namespace {

/// Whether the call changes anything.
bool drops(std::string_view op, const Tensor& input, double p, bool train) {
  if (!(p >= 0 && p <= 1)) {
    fail<ValueError>("{}: the probability is {}; expected 0 to 1", op, p);
  }
  if (!train || p == 0 || input.numel() == 0) {
    return false;
  }
  require_floating(op, input.dtype());
  return true;
}

Tensor draw_kept(IntArrayRef shape, double p, Device device) {
  return rand(shape, dtype(kFloat32).device(device)) >= p;
}

/// The shape of one draw for each index of the first `leading` dimensions.
Dims per_channel(std::string_view op, const Tensor& input, int64_t leading) {
  if (input.dim() < leading) {
    fail("{}: expected an input with channels, not the shape {}", op, input.sizes());
  }
  Dims shape = input.sizes();
  std::fill(shape.begin() + leading, shape.end(), 1);
  return shape;
}

Tensor drop_channels(std::string_view op, const Tensor& input, double p, bool train, bool batched) {
  if (!drops(op, input, p, train)) {
    return input;
  }
  const Tensor kept = draw_kept(per_channel(op, input, batched ? 2 : 1), p, input.device());
  return where(kept, input * (p == 1 ? 0 : 1 / (1 - p)), 0);
}

/// Sets elements to selu's lower limit, and then restores a mean of 0 and a variance of 1.
Tensor saturated(const Tensor& input, double p, IntArrayRef draws) {
  const Widened wide(input.dtype());
  constexpr double kLimit = -kSeluAlpha * kSeluScale;
  const double scale = p == 1 ? 0 : 1 / std::sqrt((kLimit * kLimit * p + 1) * (1 - p));
  const Tensor mixed = where(draw_kept(draws, p, input.device()), wide(input), kLimit);
  return wide.narrowed(mixed.sub_(kLimit * p).mul_(scale));
}

}  // namespace

/// dropout of whole channels of [n, c, ...].
/// @op
Tensor feature_dropout(const Tensor& input, double p, bool train) {
  return drop_channels("feature_dropout", input, p, train, true);
}

/// dropout of whole channels of [n, c, length] or [c, length].
/// @op functional
Tensor dropout1d(const Tensor& input, double p /*= 0.5*/, bool training /*= true*/) {
  if (input.dim() != 2 && input.dim() != 3) {
    fail("dropout1d: expected an input of 2 or 3 dimensions, not the shape {}", input.sizes());
  }
  return drop_channels("dropout1d", input, p, training, input.dim() == 3);
}

/// dropout of whole channels of [n, c, ...]. Dimension 0 is always the batch, as in PyTorch.
/// @op functional
Tensor dropout2d(const Tensor& input, double p /*= 0.5*/, bool training /*= true*/) {
  return drop_channels("dropout2d", input, p, training, true);
}

/// dropout of whole channels of [n, c, depth, height, width] or [c, depth, height, width].
/// @op functional
Tensor dropout3d(const Tensor& input, double p /*= 0.5*/, bool training /*= true*/) {
  return drop_channels("dropout3d", input, p, training, input.dim() == 5);
}

/// The dropout that goes with selu: it keeps a mean of 0 and a variance of 1.
/// @op
Tensor alpha_dropout(const Tensor& input, double p /*= 0.5*/, bool train /*= false*/) {
  return drops("alpha_dropout", input, p, train) ? saturated(input, p, input.sizes()) : input;
}

/// alpha_dropout of whole channels of [n, c, ...].
/// @op
Tensor feature_alpha_dropout(const Tensor& input, double p /*= 0.5*/, bool train /*= false*/) {
  constexpr std::string_view kName = "feature_alpha_dropout";
  return drops(kName, input, p, train) ? saturated(input, p, per_channel(kName, input, 2)) : input;
}

}  // namespace tenon
