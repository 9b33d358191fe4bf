// The fused normalisations, and their formulas.
#pragma once

#include "ops/layers.hpp"

namespace tenon::detail {

extern const Op layer_norm_op;
extern const Op rms_norm_op;
extern const Op batch_norm_op;
extern const Op batch_norm_inference_op;

/// The mean and the biased variance over some dimensions, which stay with size 1. The variance is
/// the mean square about the mean, taken in a second pass.
struct Moments {
  Moments(const Tensor& x, IntArrayRef dims) {
    // The mean is taken in two steps: where x hardly varies, the scale magnifies its rounding.
    const Tensor rough = x.detach().mean(dims, true);
    centred = x - rough;
    const Tensor rest = centred.mean(dims, true);
    centred -= rest;
    mean = rough + rest;
    variance = (centred * centred).mean(dims, true);
  }

  /// 1 / the standard deviation. An empty input has none, and its NaN must not reach a weight's
  /// gradient.
  Tensor scale(double eps) const {
    return rsqrt((centred.numel() == 0 ? where(isnan(variance), 1, variance) : variance) + eps);
  }

  Tensor mean;
  Tensor centred;
  Tensor variance;
};

/// The formulas of layer, RMS and batch norm, which differ in the dimensions that they measure and
/// in whether they subtract the mean. They take float32 or float64, and can be recorded.
class Norm {
 public:
  enum Kind : uint8_t { layer, rms, batch };

  /// Measures x.
  Norm(Kind kind, const Tensor& x, double eps) : Norm(kind, x.sizes()) {
    if (kind == rms) {
      rstd = rsqrt((x * x).mean(dims_, true) + eps);
      plain_ = x * rstd;
      return;
    }
    const Moments moments(x, dims_);
    mean = moments.mean;
    variance = moments.variance;
    rstd = moments.scale(eps);
    plain_ = moments.centred * rstd;
  }

  /// Takes statistics that are known. A batch's are lists.
  Norm(Kind kind, const Tensor& x, const Tensor& known_mean, const Tensor& known_rstd)
      : Norm(kind, x.sizes()) {
    rstd = kind == batch ? spread(known_rstd) : known_rstd;
    plain_ =
        kind == rms ? x * rstd : (x - (kind == batch ? spread(known_mean) : known_mean)).mul_(rstd);
  }

  /// x with a mean of 0 and a variance of 1.
  const Tensor& plain() const { return plain_; }
  /// A weight or a bias, such that it broadcasts to x.
  Tensor spread(const Tensor& list) const {
    return list.to(widened(list.dtype())).reshape(parameter_shape_);
  }
  /// The opposite: sums of x's shape as a list like the weight.
  Tensor gathered(const Tensor& terms) const {
    return terms.sum_to_size(parameter_shape_).reshape({product(parameter_shape_)});
  }
  Tensor weighted(const Tensor& x, const Tensor& weight) const {
    return weight.defined() ? x * spread(weight) : x;
  }
  Tensor result(const Tensor& weight, const Tensor& bias) const {
    const Tensor scaled = weighted(plain_, weight);
    return bias.defined() ? scaled + spread(bias) : scaled;
  }

  /// The Jacobian of plain() by x, which is symmetric, times `v`.
  Tensor slope_times(const Tensor& v) const {
    const Tensor rest = v - plain_ * (v * plain_).mean(dims_, true);
    return (kind_ == rms ? rest : rest - v.mean(dims_, true)) * rstd;
  }
  /// By x, the weight and the bias.
  Results gradients(const Tensor& grad, const Tensor& weight) const {
    return {slope_times(weighted(grad, weight)), gathered(grad * plain_),
            kind_ == rms ? Tensor() : gathered(grad)};
  }

  /// These keep x's rank.
  Tensor mean;
  Tensor variance;
  Tensor rstd;

 private:
  Norm(Kind kind, IntArrayRef shape) : kind_(kind), parameter_shape_(shape.size(), 1) {
    const size_t listed = kind == batch ? 1 : shape.size() - 1;
    parameter_shape_[listed] = shape[listed];
    if (kind == batch) {
      dims_ = first_dims(shape.size());
      dims_.erase(1);
    } else {
      dims_.push_back(static_cast<int64_t>(listed));
    }
  }

  Kind kind_;
  Dims dims_;
  Dims parameter_shape_;
  Tensor plain_;
};

}  // namespace tenon::detail
