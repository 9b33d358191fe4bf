// Ops whose every output element depends on the input elements at its own index.
#include <numbers>
#include <stdexcept>

#include "kernels.hpp"
#include "walk.hpp"

namespace tenon::reference {
namespace {

constexpr Real kPi = std::numbers::pi_v<Real>;
constexpr Real kCubic = 0.044715L;

Real sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }
Real normal_cdf(Real x) { return std::erfc(-x / std::sqrt(2.0L)) / 2; }
Real normal_density(Real x) { return std::exp(-x * x / 2) / std::sqrt(2 * kPi); }
Real inner_tanh(Real x) { return std::tanh(std::sqrt(2 / kPi) * (x + kCubic * x * x * x)); }

Real gelu_tanh_slope(Real x) {
  const Real t = inner_tanh(x);
  return (1 + t + x * (1 - t * t) * std::sqrt(2 / kPi) * (1 + 3 * kCubic * x * x)) / 2;
}

// What IEEE 754 rounds correctly is computed in double. That is float64's own result, which long
// double would round twice; for the narrower floats, double has enough bits (2p + 2) that the
// second rounding changes nothing. The other functions are computed in long double.
Real float_result(uint32_t op, double a, double b) {
  const Real x = a;
  const Real y = b;
  // clang-format off
  switch (op) {
    case TENON_OP_ADD:           return a + b;
    case TENON_OP_SUB:           return a - b;
    case TENON_OP_MUL:           return a * b;
    case TENON_OP_DIV:           return a / b;
    case TENON_OP_FMOD:          return std::fmod(a, b);
    case TENON_OP_SQRT:          return std::sqrt(a);
    case TENON_OP_FLOOR:         return std::floor(a);
    case TENON_OP_ROUND:         return std::nearbyint(a);
    case TENON_OP_NEG:           return -a;
    case TENON_OP_ABS:           return std::abs(a);
    case TENON_OP_MAXIMUM:       return maximum(a, b);
    case TENON_OP_MINIMUM:       return minimum(a, b);
    case TENON_OP_RELU:          return maximum(a, 0);
    case TENON_OP_RELU_BACKWARD: return b <= 0 ? 0 : a;
    case TENON_OP_POW:           return std::pow(x, y);
    case TENON_OP_ATAN2:         return std::atan2(x, y);
    case TENON_OP_EXP:           return std::exp(x);
    case TENON_OP_EXPM1:         return std::expm1(x);
    case TENON_OP_LOG:           return std::log(x);
    case TENON_OP_LOG1P:         return std::log1p(x);
    case TENON_OP_SIN:           return std::sin(x);
    case TENON_OP_COS:           return std::cos(x);
    case TENON_OP_TANH:          return std::tanh(x);
    case TENON_OP_ERF:           return std::erf(x);
    case TENON_OP_ERFC:          return std::erfc(x);
    case TENON_OP_SIGMOID:       return sigmoid(x);

    case TENON_OP_GELU:               return x * normal_cdf(x);
    case TENON_OP_GELU_BACKWARD:      return x * (normal_cdf(y) + y * normal_density(y));
    case TENON_OP_GELU_TANH:          return x * (1 + inner_tanh(x)) / 2;
    case TENON_OP_GELU_TANH_BACKWARD: return x * gelu_tanh_slope(y);
    case TENON_OP_SILU:               return x * sigmoid(x);
    case TENON_OP_SILU_BACKWARD:      return x * sigmoid(y) * (1 + y * sigmoid(-y));
  }
  // clang-format on
  throw std::invalid_argument("the op is not defined for floats");
}

uint64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) {
    return 0;
  }
  // For 1 and -1 only the exponent's parity matters, and the conversion to unsigned keeps it.
  uint64_t power = 1;
  uint64_t square = base;
  for (uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) {
      power *= square;
    }
  }
  return power;
}

// The result modulo 2^64, for a dtype of `width` bits. A divisor is not 0.
uint64_t integer_result(uint32_t op, int64_t a, int64_t b, int width) {
  const uint64_t x = a;
  const uint64_t y = b;
  const bool shifts_out = b < 0 || b >= width;
  // clang-format off
  switch (op) {
    case TENON_OP_ADD:         return x + y;
    case TENON_OP_SUB:         return x - y;
    case TENON_OP_MUL:         return x * y;
    case TENON_OP_DIV:         return b == -1 ? -x : static_cast<uint64_t>(a / b);
    case TENON_OP_FMOD:        return b == -1 ? 0 : a % b;
    case TENON_OP_POW:         return integer_power(a, b);
    case TENON_OP_NEG:         return -x;
    case TENON_OP_ABS:         return a < 0 ? -x : x;
    case TENON_OP_MAXIMUM:     return std::max(a, b);
    case TENON_OP_MINIMUM:     return std::min(a, b);
    case TENON_OP_RELU:        return a < 0 ? 0 : a;
    case TENON_OP_BITWISE_AND: return x & y;
    case TENON_OP_BITWISE_OR:  return x | y;
    case TENON_OP_BITWISE_XOR: return x ^ y;
    case TENON_OP_SHIFT_LEFT:  return shifts_out ? 0 : x << b;
    case TENON_OP_SHIFT_RIGHT: return shifts_out ? (a < 0 ? -1 : 0) : a >> b;
  }
  // clang-format on
  throw std::invalid_argument("the op is not defined for integers");
}

}  // namespace

TenonStatus arithmetic(const TenonCall& call) {
  const bool divides = call.op == TENON_OP_DIV || call.op == TENON_OP_FMOD;
  const int width = call.outputs[0]->dl.dtype.bits;
  // A unary op takes its input as both operands, and ignores the second.
  Walk walk({call.outputs[0], call.inputs[0], call.inputs[call.input_count - 1]});
  for (; !walk.done(); walk.next()) {
    if (is_float(call.dtype)) {
      walk[0].set(float_result(call.op, walk[1].value(), walk[2].value()));
    } else if (divides && walk[2].integer() == 0) {
      return call.host->fail(TENON_DIVISION_BY_ZERO, "integer division by zero");
    } else {
      walk[0].set_integer(integer_result(call.op, walk[1].integer(), walk[2].integer(), width));
    }
  }
  return TENON_OK;
}

TenonStatus compare(const TenonCall& call) {
  for (Walk walk({call.outputs[0], call.inputs[0], call.inputs[1]}); !walk.done(); walk.next()) {
    const Real a = walk[1].value();
    const Real b = walk[2].value();
    walk[0].set_integer(call.op == TENON_OP_EQ ? a == b : a < b);
  }
  return TENON_OK;
}

TenonStatus copy(const TenonCall& call) {
  for (Walk walk({call.outputs[0], call.inputs[0]}); !walk.done(); walk.next()) {
    walk[0].copy_from(walk[1]);
  }
  return TENON_OK;
}

TenonStatus where(const TenonCall& call) {
  Walk walk({call.outputs[0], call.inputs[0], call.inputs[1], call.inputs[2]});
  for (; !walk.done(); walk.next()) {
    walk[0].copy_from(walk[1].integer() != 0 ? walk[2] : walk[3]);
  }
  return TENON_OK;
}

}  // namespace tenon::reference
