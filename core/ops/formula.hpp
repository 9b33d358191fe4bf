// Elementwise functions that are formulas over other ops, but have derivatives of their own.
//
// An accurate formula has branches, and differentiating those would save every step and go wrong
// where they meet. Autograd sees such a function as one op. Plugins see only the steps.
#pragma once

#include <span>

#include "ops/define.hpp"

namespace tenon::detail {

/// The dtype in which a function of real numbers takes these operands.
inline DType real_dtype(Inputs operands) {
  const DType dtype = result_type(operands);
  return is_continuous(dtype) ? dtype : get_default_dtype();
}

inline void require_floating(std::string_view op, DType dtype) {
  if (!is_floating_point(dtype)) {
    fail<TypeError>("{} does not take {}; it takes {}", op, dtype, dtype_names(dtypes::floating));
  }
}

inline void require_continuous(std::string_view op, DType dtype) {
  if (!is_complex(dtype)) {
    require_floating(op, dtype);
  }
}

inline void refuse_bool(std::string_view op, DType dtype) {
  if (dtype == kBool) {
    fail<TypeError>("{} does not take bool", op);
  }
}

/// Two operands, perhaps numbers, as tensors of `dtype`. Their shapes must broadcast.
inline std::pair<Tensor, Tensor> both_as(std::string_view op, DType dtype, const Tensor& a,
                                         const Tensor& b) {
  broadcast_shapes(op, a.sizes(), b.sizes());
  const auto convert = [dtype](const Tensor& x, const Tensor& partner) {
    if (!is_number(x)) {
      return x.to(dtype);
    }
    const Device device = is_number(partner) ? default_device() : partner.device();
    return full({}, rounded_to(number_value(x), dtype), TensorOptions(dtype).device(device));
  };
  return {convert(a, b), convert(b, a)};
}

/// `value` and `slope` get float32 or float64, and return a new tensor. `slope` is recorded, so it
/// must be smooth wherever the function is.
template <class Value, class Slope>
OpDefinition unary_formula(std::string_view signature, Value /*value*/, Slope /*slope*/,
                           AutocastClass autocast = AutocastClass::none) {
  return {
      .signature = signature,
      .doc = "A formula with a derivative of its own.",
      .family = Family::elementwise,
      .dtypes = dtypes::floating,
      .autocast = autocast,
      .run =
          [](const Call& call) {
            const WithoutLayers one_step(kAutogradLayer | kAutocastLayer);
            const Widened wide(real_dtype(call.inputs));
            call.out() = wide.narrowed(Value{}(wide(call.in(0))));
          },
      .derivatives = {{{reads::in0,
                        [](const Point& at, const Tensor& v) {
                          return v * Slope{}(Widened(v.dtype())(at.in(0)));
                        }}}},
  };
}

template <class Slope>
inline constexpr Derivative kBinarySlope{
    reads::in0 | reads::in1, [](const Point& at, const Tensor& v) {
      const auto [a, b] = both_as("backward", widened(v.dtype()), at.in(0), at.in(1));
      return v * Slope{}(a, b);
    }};

/// The derivative of a binary formula by one operand, from a function of both.
template <class Slope>
constexpr Derivative slope(Slope /*slope*/) {
  return kBinarySlope<Slope>;
}

/// As unary_formula. Either operand may be a number.
template <class Value>
OpDefinition binary_formula(std::string_view signature, Value /*value*/, Derivative by_first,
                            Derivative by_second) {
  return {
      .signature = signature,
      .doc = "A formula with derivatives of its own.",
      .family = Family::elementwise,
      .dtypes = dtypes::floating,
      .run =
          [](const Call& call) {
            const WithoutLayers one_step(kAutogradLayer | kAutocastLayer);
            const DType dtype = real_dtype(call.inputs);
            const auto [a, b] = both_as(call.op.name, widened(dtype), call.in(0), call.in(1));
            call.out() = Value{}(a, b).to(dtype);
          },
      .derivatives = {by_first, by_second},
  };
}

/// How many terms or steps a formula needs for x's precision.
inline int by_precision(const Tensor& x, int for_float32, int for_float64) {
  return x.dtype() == kFloat64 ? for_float64 : for_float32;
}

/// c[0] + c[1] * x + c[2] * x^2 + ..., for at least two coefficients.
inline Tensor polynomial(const Tensor& x, std::span<const double> c) {
  Tensor total = x * c.back() + c[c.size() - 2];
  for (size_t k = c.size() - 2; k-- > 0;) {
    total = total * x + c[k];
  }
  return total;
}

/// The square root of x >= 0, with a gradient of 0 at 0.
inline Tensor root_flat_at_zero(const Tensor& x) {
  const Tensor zero = x == 0;
  return where(zero, 0, sqrt(where(zero, 1, x)));
}

/// sin(pi * x) and cos(pi * x), without the rounding of the product.
Tensor sin_pi(const Tensor& x);
Tensor cos_pi(const Tensor& x);

}  // namespace tenon::detail
