// Elementwise functions that choose among their operands: bounds, masks and replacements.
#include <cfloat>
#include <cmath>

#include "ops/formula.hpp"

namespace tenon {
namespace {

/// Unlike maximum and minimum, it passes the whole gradient on at a bound.
Tensor bounded(const Tensor& x, const Tensor& bound, bool from_below) {
  const DType dtype = result_type({x, bound});
  refuse_complex("clamp", dtype);
  if (is_number(bound) && !is_floating_point(dtype)) {
    // A bound that the dtype cannot hold would wrap.
    const auto value = number_value(bound).to<int64_t>();
    if (rounded_to(value, dtype).to<int64_t>() != value) {
      if (from_below == (value > 0)) {
        fail("clamp: the bound {} is out of the range of {}", value, dtype);
      }
      return x.clone();
    }
  }
  const Tensor outside = from_below ? x < bound : x > bound;
  if (!is_number(bound)) {
    return where(outside | isnan(bound), bound, x);
  }
  return std::isnan(number_value(bound).to<double>()) ? maximum(x, bound)
                                                      : where(outside, bound, x);
}

double largest_finite(DType dtype) {
  if (is_float8(dtype)) {
    return dtype == kFloat8_e4m3fn ? 0x1.cp8 : 0x1.cp15;
  }
  if (is_half(dtype)) {
    return dtype == kFloat16 ? 0x1.ffcp15 : 0x1.fep127;
  }
  return dtype == kFloat32 ? FLT_MAX : DBL_MAX;
}

}  // namespace

/// @op method in_place out family=elementwise
/// @sample * *
Tensor clamp_min(const Tensor& self, const Operand& min) { return bounded(self, *min, true); }

/// @op method in_place out family=elementwise
/// @sample * *
Tensor clamp_max(const Tensor& self, const Operand& max) { return bounded(self, *max, false); }

/// Values below `min` become `min`, and then those above `max` become `max`.
/// @op method in_place out alias=clip family=elementwise
/// @sample * min=1 max=3
/// @sample * max=2
Tensor clamp(const Tensor& self, std::optional<Scalar> min /*= {}*/,
             std::optional<Scalar> max /*= {}*/) {
  if (!min && !max) {
    fail("clamp: give a min, a max or both");
  }
  const Tensor raised = min ? clamp_min(self, *min) : self;
  return max ? clamp_max(raised, *max) : raised;
}

/// @op method in_place out alias=clip family=elementwise
/// @sample * * *
/// @sample * - *
Tensor clamp(const Tensor& self, const Tensor& min /*= {}*/, const Tensor& max /*= {}*/) {
  if (!min.defined() && !max.defined()) {
    fail("clamp: give a min, a max or both");
  }
  const Tensor raised = min.defined() ? clamp_min(self, min) : self;
  return max.defined() ? clamp_max(raised, max) : raised;
}

/// The greater one, and NaN only if both are.
/// @op method out family=elementwise
/// @sample * *
Tensor fmax(const Tensor& self, const Tensor& other) {
  return where((self >= other) | isnan(other), self, other);
}

/// The lesser one, and NaN only if both are.
/// @op method out family=elementwise
/// @sample * *
Tensor fmin(const Tensor& self, const Tensor& other) {
  return where((self <= other) | isnan(other), self, other);
}

/// 0 below zero, 1 above it, and `values` at it.
/// @op method in_place out family=elementwise
/// @sample *:nonzero *
Tensor heaviside(const Tensor& self, const Tensor& values) {
  if (self.dtype() != values.dtype()) {
    fail<TypeError>("heaviside: the input is {} and the values are {}; convert one with to()",
                    self.dtype(), values.dtype());
  }
  return where(self == 0, values, (self > 0).to(self.dtype()));
}

/// `value`, a number or a tensor of no dimensions, where the mask is true, and `self` elsewhere.
/// @op method in_place family=elementwise
/// @sample * *:bool []
Tensor masked_fill(const Tensor& self, const Tensor& mask, const Operand& value, Out out) {
  if (mask.dtype() != kBool) {
    fail<TypeError>("masked_fill: the mask must be bool, not {}", mask.dtype());
  }
  if (value->dim() != 0) {
    fail("masked_fill: the value has the shape {}; expected no dimensions", value->sizes());
  }
  broadcast_shapes("masked_fill", self.sizes(), mask.sizes());
  return where(mask, as_tensor(*value, self), self, out);
}

/// Replaces NaN, by default with 0, and infinities, by default with the furthest finite values.
/// @op method in_place out family=elementwise
/// @sample *
/// @sample * nan=1 posinf=2 neginf=-3
Tensor nan_to_num(const Tensor& self, std::optional<double> nan /*= {}*/,
                  std::optional<double> posinf /*= {}*/, std::optional<double> neginf /*= {}*/) {
  if (self.is_complex()) {
    return complex(nan_to_num(real(self), nan, posinf, neginf),
                   nan_to_num(imag(self), nan, posinf, neginf));
  }
  if (!self.is_floating_point()) {
    return self.clone();
  }
  const double largest = largest_finite(self.dtype());
  const Tensor finite = where(isposinf(self), posinf.value_or(largest),
                              where(isneginf(self), neginf.value_or(-largest), self));
  return where(isnan(self), nan.value_or(0), finite);
}

}  // namespace tenon
