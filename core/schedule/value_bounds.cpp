#include "schedule/value_bounds.hpp"

#include <tenon/ops.h>

#include <utility>

#include "loops/arithmetic.hpp"
#include "numerics/host_array.hpp"

namespace tenon::detail {
namespace {

using MaybeBounds = std::optional<ValueBounds>;

/// The units in the last place, of 1 or of the largest result, that an approximated function gets.
constexpr double kApproximation = 16;

MaybeBounds if_tame(const ValueBounds& x) {
  const double allowed = is_half(x.dtype) ? 1e-2 : 1e-3;
  // Few fraction bits keep exact values away from subnormals, which a device may flush.
  const bool tame = x.magnitude() <= (x.dtype == kFloat16 ? 6e4 : 1e7) &&
                    x.error <= allowed * std::max(x.magnitude(), 1.0) &&
                    (x.error > 0 || x.fraction_bits <= (x.dtype == kFloat16 ? 14 : 60));
  return tame ? MaybeBounds(x) : std::nullopt;
}

/// Equal arguments round alike, and others may round apart.
MaybeBounds after_rounding(ValueBounds x) {
  const double unit = format_of(x.dtype).epsilon();
  x.error += x.error > 0 ? unit * std::max(x.magnitude(), 1.0) : 0;
  x.low -= unit * std::abs(x.low);
  x.high += unit * std::abs(x.high);
  return if_tame(x);
}

/// A function whose values lie from `low` to `high`, and that moves by `error` with its arguments.
MaybeBounds approximated(DType dtype, double low, double high, double error) {
  ValueBounds result{dtype, low, high, error};
  result.error += kApproximation * format_of(dtype).epsilon() * std::max(result.magnitude(), 1.0);
  result.low -= result.error;
  result.high += result.error;
  return if_tame(result);
}

MaybeBounds bounds_of_copy(DType dtype, ValueBounds x) {
  const bool was_real = is_floating_point(std::exchange(x.dtype, dtype));
  if (is_floating_point(dtype)) {
    return after_rounding(x);
  }
  const ValueBounds all = whole_range(dtype);
  const bool fits = x.low >= all.low && x.high <= all.high;
  if (x.error > 0 || (was_real && !fits && dtype != kBool)) {
    return std::nullopt;
  }
  return fits && dtype != kBool ? ValueBounds{dtype, std::trunc(x.low), std::trunc(x.high)} : all;
}

MaybeBounds bounds_of_unary(uint32_t op, const ValueBounds& x) {
  // For a function that rises, with a slope of at most `slope`.
  const auto rising = [&](bool defined, double slope) {
    const auto at = [&](double end) { return loops::compute(op, kFloat64, {end}).real(); };
    return defined ? approximated(x.dtype, at(x.low), at(x.high), slope * x.error) : std::nullopt;
  };
  ValueBounds same = x;
  switch (op) {
    case TENON_OP_NEG:
      same.low = -x.high;
      same.high = -x.low;
      return same;
    case TENON_OP_ABS:
    case TENON_OP_RELU:
      same.low = std::max(x.low, 0.0);
      same.high = x.magnitude();
      return same;
    case TENON_OP_FLOOR:
    case TENON_OP_ROUND:
      return x.error > 0 ? MaybeBounds()
                         : ValueBounds{x.dtype, std::floor(x.low), std::ceil(x.high)};
    case TENON_OP_SQRT:
    case TENON_OP_LOG:
      return rising(x.low >= 0.2, 5);
    case TENON_OP_LOG1P:
      return rising(x.low >= -0.5, 2);
    case TENON_OP_EXP:
    case TENON_OP_EXPM1:
      return rising(x.high <= 5, std::exp(x.high));
    case TENON_OP_TANH:
    case TENON_OP_ERF:
    case TENON_OP_SIGMOID:
      return rising(true, 1.2);
    case TENON_OP_SIN:
    case TENON_OP_COS:
      return x.magnitude() > 64 ? std::nullopt : approximated(x.dtype, -1, 1, x.error);
    case TENON_OP_ERFC:
      return approximated(x.dtype, 0, 2, 1.2 * x.error);
    case TENON_OP_GELU:
    case TENON_OP_GELU_TANH:
    case TENON_OP_SILU:
      return approximated(x.dtype, -0.3, x.magnitude(), 1.2 * x.error);
  }
  return std::nullopt;
}

MaybeBounds bounds_of_binary(uint32_t op, const ValueBounds& a, const ValueBounds& b) {
  const DType dtype = a.dtype;
  const double errors = a.error + b.error;
  const int bits = std::max(a.fraction_bits, b.fraction_bits);
  const double size = a.magnitude();
  switch (op) {
    case TENON_OP_ADD:
      return after_rounding({dtype, a.low + b.low, a.high + b.high, errors, bits});
    case TENON_OP_SUB:
      return after_rounding({dtype, a.low - b.high, a.high - b.low, errors, bits});
    case TENON_OP_MUL: {
      const auto [low, high] =
          std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      const double error = (size + 1) * b.error + (b.magnitude() + 1) * a.error;
      return after_rounding({dtype, low, high, error, a.fraction_bits + b.fraction_bits});
    }
    case TENON_OP_MAXIMUM:
      return ValueBounds{dtype, std::max(a.low, b.low), std::max(a.high, b.high), errors, bits};
    case TENON_OP_MINIMUM:
      return ValueBounds{dtype, std::min(a.low, b.low), std::min(a.high, b.high), errors, bits};
    case TENON_OP_RELU_BACKWARD:
      return b.error > 0 ? MaybeBounds()
                         : ValueBounds{dtype, -size, size, a.error, a.fraction_bits};
    case TENON_OP_POW:
      return a.low < 0.2 || a.high > 5 || b.magnitude() > 2.1
                 ? std::nullopt
                 : approximated(dtype, 0, 30, 320 * errors);
    case TENON_OP_GELU_BACKWARD:
    case TENON_OP_GELU_TANH_BACKWARD:
    case TENON_OP_SILU_BACKWARD:
      return b.magnitude() > 5
                 ? std::nullopt
                 : approximated(dtype, -1.2 * size, 1.2 * size, 1.2 * a.error + size * b.error);
  }
  if (b.low < 0.2) {
    return std::nullopt;
  }
  if (op == TENON_OP_FMOD) {
    return errors > 0 ? MaybeBounds() : ValueBounds{dtype, -b.high, b.high, 0, bits};
  }
  if (op == TENON_OP_ATAN2) {
    return approximated(dtype, -1.6, 1.6, 5 * errors);
  }
  if (op != TENON_OP_DIV) {
    return std::nullopt;
  }
  return approximated(dtype, std::min(a.low / b.low, a.low / b.high),
                      std::max(a.high / b.low, a.high / b.high),
                      (a.error + size * b.error / b.low) / b.low);
}

}  // namespace

ValueBounds whole_range(DType dtype) {
  return {dtype, loops::identity_of(TENON_COMBINE_MAX, dtype).real(),
          loops::identity_of(TENON_COMBINE_MIN, dtype).real()};
}

MaybeBounds bounds_of_apply(uint32_t op, DType dtype, std::span<const ValueBounds> args) {
  if (op == TENON_OP_COPY) {
    return bounds_of_copy(dtype, args[0]);
  }
  if (op == TENON_OP_WHERE) {
    const ValueBounds& a = args[1];
    const ValueBounds& b = args[2];
    return ValueBounds{dtype, std::min(a.low, b.low), std::max(a.high, b.high),
                       std::max(a.error, b.error), std::max(a.fraction_bits, b.fraction_bits)};
  }
  if (is_floating_point(dtype)) {
    return args.size() == 1 ? bounds_of_unary(op, args[0]) : bounds_of_binary(op, args[0], args[1]);
  }
  const bool settled = args.front().error == 0 && args.back().error == 0;
  return settled && op != TENON_OP_DIV && op != TENON_OP_FMOD ? MaybeBounds(whole_range(dtype))
                                                              : std::nullopt;
}

MaybeBounds bounds_of_reduce(uint32_t combiner, const ValueBounds& x, int64_t count) {
  if (combiner == TENON_COMBINE_MAX || combiner == TENON_COMBINE_MIN) {
    return x;
  }
  if (!is_floating_point(x.dtype)) {
    return x.dtype == kBool ? MaybeBounds() : whole_range(x.dtype);
  }
  const auto n = static_cast<double>(count);
  const double unit = format_of(x.dtype).epsilon();
  if (combiner == TENON_COMBINE_PROD) {
    const double most = std::pow(std::max(x.magnitude(), 1.0), n);
    return if_tame({x.dtype, -most, most, n * most * (x.error + unit)});
  }
  ValueBounds sum{x.dtype, n * x.low, n * x.high, n * x.error, x.fraction_bits};
  // Otherwise every partial sum is exact, in any order.
  if (x.error > 0 || std::ldexp(sum.magnitude(), x.fraction_bits) * unit > 1) {
    sum.error += n * unit * sum.magnitude();
  }
  return if_tame(sum);
}

}  // namespace tenon::detail
