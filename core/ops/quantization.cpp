// Making quantized tensors, and reading them.
#include <cmath>

#include "dispatch/carried.hpp"
#include "ops/conversion_advice.hpp"
#include "ops/lists.hpp"
#include "ops/quantizer.hpp"

namespace tenon {
namespace {

void check_quantizer(std::string_view op, const Quantizer& quantizer, DType dtype) {
  for (const double scale : quantizer.scales) {
    if (scale < 0 || !std::isnormal(static_cast<float>(scale))) {
      fail<ValueError>("{}: a scale is {}; expected a positive, normal float32", op, scale);
    }
  }
  for (const int64_t point : quantizer.zero_points) {
    if (rounded_to(point, carrier_of(dtype)).to<int64_t>() != point) {
      fail<ValueError>("{}: the zero point {} is out of the range of {}", op, point, dtype);
    }
  }
}

Quantizer channel_quantizer(std::string_view op, const Tensor& x, const Tensor& scales,
                            const Tensor& zero_points, int64_t axis) {
  axis = existing_dim(op, x, axis);
  if (!scales.is_floating_point() || !contains(dtypes::integer, zero_points.dtype())) {
    fail<TypeError>("{}: expected floats as scales and integers as zero points, not {} and {}", op,
                    scales.dtype(), zero_points.dtype());
  }
  if (scales.sizes() != x.sizes().slice(axis, 1) || zero_points.sizes() != scales.sizes()) {
    fail("{}: dimension {} of {} needs {} scales and zero points, not the shapes {} and {}", op,
         axis, x.sizes(), x.sizes()[axis], scales.sizes(), zero_points.sizes());
  }
  refuse_batched(op, scales);
  refuse_batched(op, zero_points);
  return {scales.to_vector<double>(), zero_points.to_vector<int64_t>(), axis};
}

/// `levels` is a new tensor.
Tensor with_quantizer(const Tensor& levels, Quantizer quantizer, DType dtype) {
  Tensor result = as_carried(fills_its_storage(levels) ? levels : levels.clone(), dtype);
  set_quantizer(result, std::move(quantizer));
  return result;
}

Tensor quantized_values(std::string_view op, const Tensor& x, Quantizer quantizer, DType dtype) {
  if (x.dtype() != kFloat32) {
    fail<TypeError>("{}: the input must be float32, not {}; convert it with {}", op, x.dtype(),
                    converter_for({x.dtype()}));
  }
  if (!is_quantized(dtype)) {
    fail<TypeError>("{}: the dtype must be qint8 or quint8, not {}", op, dtype);
  }
  check_quantizer(op, quantizer, dtype);
  const Tensor levels = nearest_levels(x.detach(), quantizer, dtype);
  return with_quantizer(levels, std::move(quantizer), dtype);
}

Tensor quantized_levels(std::string_view op, const Tensor& levels, Quantizer quantizer) {
  if (levels.dtype() != kInt8 && levels.dtype() != kUInt8) {
    fail<TypeError>("{}: the levels must be int8 or uint8, not {}", op, levels.dtype());
  }
  const DType dtype = levels.dtype() == kInt8 ? kQInt8 : kQUInt8;
  check_quantizer(op, quantizer, dtype);
  return with_quantizer(levels.clone(), std::move(quantizer), dtype);
}

Quantizer quantizer_in_scheme(std::string_view op, const Tensor& x, QScheme scheme) {
  Quantizer quantizer = quantizer_of(op, x);
  if (quantizer.axis.has_value() != (scheme == kPerChannelAffine)) {
    fail("{}: this tensor is quantized per {}", op, quantizer.axis ? "channel" : "tensor");
  }
  return quantizer;
}

}  // namespace

/// round(self / scale) + zero_point, clamped to qint8 or quint8. NaN becomes the highest level.
/// @op
Tensor quantize_per_tensor(const Tensor& self, double scale, int64_t zero_point, DType dtype) {
  return quantized_values("quantize_per_tensor", self, {{scale}, {zero_point}, {}}, dtype);
}

/// quantize_per_tensor with a scale and a zero point for each index of `axis`. The host reads them.
/// @op
Tensor quantize_per_channel(const Tensor& self, const Tensor& scales, const Tensor& zero_points,
                            int64_t axis, DType dtype) {
  constexpr std::string_view kName = "quantize_per_channel";
  return quantized_values(kName, self, channel_quantizer(kName, self, scales, zero_points, axis),
                          dtype);
}

/// The quantized tensor whose int_repr() is this int8 or uint8 tensor.
/// @op
Tensor _make_per_tensor_quantized_tensor(const Tensor& self, double scale, int64_t zero_point) {
  return quantized_levels("_make_per_tensor_quantized_tensor", self, {{scale}, {zero_point}, {}});
}

/// The same with a scale and a zero point for each index of `axis`.
/// @op
Tensor _make_per_channel_quantized_tensor(const Tensor& self, const Tensor& scale,
                                          const Tensor& zero_point, int64_t axis) {
  constexpr std::string_view kName = "_make_per_channel_quantized_tensor";
  return quantized_levels(kName, self, channel_quantizer(kName, self, scale, zero_point, axis));
}

/// The values as float32: of a quantized tensor, (int_repr - zero point) * scale.
/// @op method
Tensor dequantize(const Tensor& self) {
  if (!self.is_quantized()) {
    return self.to(kFloat32);
  }
  if (is_batched(self)) {
    const BatchDim examples = batch_of(self).back();
    return hidden(dequantize(exposed(self, examples)), examples.level);
  }
  return values_of_levels(as_carrier(self), quantizer_of("dequantize", self));
}

/// Each of them, dequantized.
/// @op
std::vector<Tensor> dequantize(TensorList tensors) {
  return each(tensors, [](const Tensor& x) { return dequantize(x); });
}

/// A copy of a quantized tensor's levels, as int8 or uint8.
/// @op method
Tensor int_repr(const Tensor& self) {
  if (!self.is_quantized()) {
    fail<TypeError>("int_repr: expected a quantized tensor, not {}", self.dtype());
  }
  return as_carrier(self).clone();
}

QScheme Tensor::qscheme() const {
  return quantizer_of("qscheme", *this).axis ? kPerChannelAffine : kPerTensorAffine;
}

/// Of a tensor that is quantized per tensor.
/// @op method
double q_scale(const Tensor& self) {
  return quantizer_in_scheme("q_scale", self, kPerTensorAffine).scales[0];
}

/// @op method
int64_t q_zero_point(const Tensor& self) {
  return quantizer_in_scheme("q_zero_point", self, kPerTensorAffine).zero_points[0];
}

/// Of a tensor that is quantized per channel: float64, or float32 on a device that lacks it.
/// @op method
Tensor q_per_channel_scales(const Tensor& self) {
  return tensor(quantizer_in_scheme("q_per_channel_scales", self, kPerChannelAffine).scales,
                self.options().dtype(self.device().supports(kFloat64) ? kFloat64 : kFloat32));
}

/// @op method
Tensor q_per_channel_zero_points(const Tensor& self) {
  return tensor(
      quantizer_in_scheme("q_per_channel_zero_points", self, kPerChannelAffine).zero_points,
      self.options().dtype(kInt64));
}

/// @op method
int64_t q_per_channel_axis(const Tensor& self) {
  return *quantizer_in_scheme("q_per_channel_axis", self, kPerChannelAffine).axis;
}

}  // namespace tenon
