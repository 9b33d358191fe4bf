#include "loops/arithmetic.hpp"

#include <tenon/ops.h>

#include <cmath>
#include <numbers>

#include "runtime/dtypes.hpp"
#include "runtime/fail.hpp"

namespace tenon::detail::loops {
namespace {

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

constexpr double kRootOfTwoOverPi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kCubic = 0.044715;
/// (1 + tanh(u)) / 2, without its cancellation.
double tanh_gate(double x) { return logistic(2 * kRootOfTwoOverPi * (x + kCubic * x * x * x)); }

double compute_real(uint32_t op, double a, double b) {
  // clang-format off
  switch (op) {
    case TENON_OP_ADD:           return a + b;
    case TENON_OP_SUB:           return a - b;
    case TENON_OP_MUL:           return a * b;
    case TENON_OP_DIV:           return a / b;
    case TENON_OP_FMOD:          return std::fmod(a, b);
    case TENON_OP_POW:           return std::pow(a, b);
    case TENON_OP_ATAN2:         return std::atan2(a, b);
    case TENON_OP_MAXIMUM:       return std::isnan(a) || a > b ? a : b;
    case TENON_OP_MINIMUM:       return std::isnan(a) || a < b ? a : b;
    case TENON_OP_FLOOR:         return std::floor(a);
    case TENON_OP_ROUND:         return std::nearbyint(a);
    case TENON_OP_SQRT:          return std::sqrt(a);
    case TENON_OP_EXP:           return std::exp(a);
    case TENON_OP_EXPM1:         return std::expm1(a);
    case TENON_OP_LOG:           return std::log(a);
    case TENON_OP_LOG1P:         return std::log1p(a);
    case TENON_OP_SIN:           return std::sin(a);
    case TENON_OP_COS:           return std::cos(a);
    case TENON_OP_TANH:          return std::tanh(a);
    case TENON_OP_ERF:           return std::erf(a);
    case TENON_OP_ERFC:          return std::erfc(a);
    case TENON_OP_NEG:           return -a;
    case TENON_OP_ABS:           return std::abs(a);
    case TENON_OP_RELU:          return a < 0 ? 0 : a;
    case TENON_OP_RELU_BACKWARD: return b <= 0 ? 0 : a;
    case TENON_OP_SIGMOID:       return logistic(a);
    case TENON_OP_GELU:          return a * normal_cdf(a);
    case TENON_OP_GELU_TANH:     return a * tanh_gate(a);
    case TENON_OP_SILU:          return a * logistic(a);
    // clang-format on
    case TENON_OP_GELU_BACKWARD:
      return a * (normal_cdf(b) + b * std::exp(-b * b / 2) * kRootOfTwoOverPi / 2);
    case TENON_OP_GELU_TANH_BACKWARD: {
      const double slope = kRootOfTwoOverPi * (1 + 3 * kCubic * b * b);
      return a * tanh_gate(b) * (1 + 2 * b * tanh_gate(-b) * slope);
    }
    case TENON_OP_SILU_BACKWARD:
      return a * logistic(b) * (1 + b * logistic(-b));
  }
  fail<ValueError>("op {} is not an elementwise op of floats without attributes", op);
}

uint64_t whole_power(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    return base == 1 || base == -1 ? (exponent % 2 == 0 ? 1 : base) : 0;
  }
  uint64_t power = 1;
  for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    power *= exponent % 2 == 1 ? square : 1;
  }
  return power;
}

/// Unsigned, so that it wraps.
uint64_t compute_whole(uint32_t op, int64_t width, int64_t a, int64_t b) {
  if ((op == TENON_OP_DIV || op == TENON_OP_FMOD) && b == 0) {
    fail<ZeroDivisionError>("the integer {} is divided by zero", a);
  }
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool shifts_all = b < 0 || b >= width;
  // clang-format off
  switch (op) {
    case TENON_OP_ADD:         return x + y;
    case TENON_OP_SUB:         return x - y;
    case TENON_OP_MUL:         return x * y;
    case TENON_OP_DIV:         return b == -1 ? -x : static_cast<uint64_t>(a / b);
    case TENON_OP_FMOD:        return b == -1 ? 0 : a % b;
    case TENON_OP_POW:         return whole_power(a, b);
    case TENON_OP_MAXIMUM:     return a > b ? x : y;
    case TENON_OP_MINIMUM:     return a < b ? x : y;
    case TENON_OP_BITWISE_AND: return x & y;
    case TENON_OP_BITWISE_OR:  return x | y;
    case TENON_OP_BITWISE_XOR: return x ^ y;
    case TENON_OP_SHIFT_LEFT:  return shifts_all ? 0 : x << b;
    case TENON_OP_SHIFT_RIGHT: return a >> (shifts_all ? 63 : b);
    case TENON_OP_NEG:         return -x;
    case TENON_OP_ABS:         return a < 0 ? -x : x;
    case TENON_OP_RELU:        return a < 0 ? 0 : x;
  }
  // clang-format on
  fail<ValueError>("op {} is not an elementwise op of integers without attributes", op);
}

}  // namespace

Scalar compute(uint32_t op, DType dtype, const std::array<Scalar, 3>& args) {
  const auto& [a, b, c] = args;
  switch (op) {
    case TENON_OP_COPY:
      return rounded_to(a, dtype);
    case TENON_OP_WHERE:
      return a.to<bool>() ? b : c;
    case TENON_OP_EQ:
      return a.is_floating_point() ? a.real() == b.real() : a.to<int64_t>() == b.to<int64_t>();
    case TENON_OP_LT:
      return a.is_floating_point() ? a.real() < b.real() : a.to<int64_t>() < b.to<int64_t>();
  }
  if (is_floating_point(dtype)) {
    return rounded_to(compute_real(op, a.real(), b.real()), dtype);
  }
  return rounded_to(compute_whole(op, 8 * element_size(dtype), a.to<int64_t>(), b.to<int64_t>()),
                    dtype);
}

Scalar combine(uint32_t combiner, DType dtype, Scalar old, Scalar value) {
  constexpr std::array kOps = {TENON_OP_ADD, TENON_OP_MUL, TENON_OP_MAXIMUM, TENON_OP_MINIMUM};
  return combiner == TENON_COMBINE_REPLACE ? value : compute(kOps[combiner], dtype, {old, value});
}

Scalar identity_of(uint32_t combiner, DType dtype) {
  if (combiner == TENON_COMBINE_SUM || combiner == TENON_COMBINE_PROD) {
    return rounded_to(combiner == TENON_COMBINE_PROD, dtype);
  }
  const bool lowest = combiner == TENON_COMBINE_MAX;
  if (is_floating_point(dtype)) {
    return lowest ? -HUGE_VAL : HUGE_VAL;
  }
  if (dtype == kBool || dtype == kUInt8) {
    return rounded_to(lowest ? 0 : 255, dtype);
  }
  const int64_t highest = INT64_MAX >> (64 - 8 * element_size(dtype));
  return lowest ? -highest - 1 : highest;
}

}  // namespace tenon::detail::loops
