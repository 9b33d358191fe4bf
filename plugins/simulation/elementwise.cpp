#include <tenon/sdk/arithmetic.hpp>

#include "compute.hpp"
#include "registers.hpp"

namespace tenon::simulation {
namespace {

/// a[i] = op(a[i], b[i]). An op of one operand ignores b.
template <class T>
void apply(uint32_t op, T* __restrict a, const T* __restrict b, int64_t count) {
  const auto each = [=](auto function) {
    for (int64_t i = 0; i < count; ++i) {
      a[i] = function(a[i], b[i]);
    }
  };
  // clang-format off
  switch (op) {
    case TENON_OP_ADD:     return each([](T x, T y) { return sdk::add(x, y); });
    case TENON_OP_SUB:     return each([](T x, T y) { return sdk::sub(x, y); });
    case TENON_OP_MUL:     return each([](T x, T y) { return sdk::mul(x, y); });
    case TENON_OP_DIV:     return each([](T x, T y) { return sdk::div(x, y); });
    case TENON_OP_FMOD:    return each([](T x, T y) { return sdk::fmod(x, y); });
    case TENON_OP_POW:     return each([](T x, T y) { return sdk::pow(x, y); });
    case TENON_OP_MAXIMUM: return each([](T x, T y) { return sdk::maximum(x, y); });
    case TENON_OP_EQ:      return each([](T x, T y) { return x == y; });
    case TENON_OP_LT:      return each([](T x, T y) { return x < y; });
  }
  if constexpr (std::is_integral_v<T>) {
    switch (op) {
      case TENON_OP_BITWISE_AND: return each([](T x, T y) { return x & y; });
      case TENON_OP_BITWISE_OR:  return each([](T x, T y) { return x | y; });
      case TENON_OP_BITWISE_XOR: return each([](T x, T y) { return x ^ y; });
      case TENON_OP_SHIFT_LEFT:  return each([](T x, T y) { return sdk::shift_left(x, y); });
      case TENON_OP_SHIFT_RIGHT: return each([](T x, T y) { return sdk::shift_right(x, y); });
    }
  } else {
    switch (op) {
      case TENON_OP_ATAN2: return each([](T x, T y) { return std::atan2(x, y); });
      case TENON_OP_FLOOR: return each([](T x, T) { return std::floor(x); });
      case TENON_OP_ROUND: return each([](T x, T) { return std::nearbyint(x); });
      case TENON_OP_SQRT:  return each([](T x, T) { return std::sqrt(x); });
      case TENON_OP_EXP:   return each([](T x, T) { return std::exp(x); });
      case TENON_OP_EXPM1: return each([](T x, T) { return std::expm1(x); });
      case TENON_OP_LOG:   return each([](T x, T) { return std::log(x); });
      case TENON_OP_LOG1P: return each([](T x, T) { return std::log1p(x); });
      case TENON_OP_SIN:   return each([](T x, T) { return std::sin(x); });
      case TENON_OP_COS:   return each([](T x, T) { return std::cos(x); });
      case TENON_OP_TANH:  return each([](T x, T) { return std::tanh(x); });
      case TENON_OP_ERF:   return each([](T x, T) { return std::erf(x); });
      case TENON_OP_ERFC:  return each([](T x, T) { return std::erfc(x); });
    }
  }
  // clang-format on
  throw Failure(TENON_FAILED, "the op is not defined for this dtype");
}

}  // namespace

void arithmetic(const Launch& launch) {
  const std::array views{launch.outputs[0], launch.inputs.front(), launch.inputs.back()};
  with_register_type(launch.dtype, [&]<class T>(T) {
    T a[kRegisterSize];
    T b[kRegisterSize];
    sdk::for_each_run(views, kRegisterSize, [&](const auto& lines) {
      read(lines[1], a);
      read(lines[2], b);
      apply(launch.op, a, b, lines[0].size);
      write(lines[0], a);
    });
  });
}

void where(const Launch& launch) {
  const std::array views{as_bits(launch.outputs[0]), launch.inputs[0], as_bits(launch.inputs[1]),
                         as_bits(launch.inputs[2])};
  int64_t condition[kRegisterSize];
  int64_t a[kRegisterSize];
  int64_t b[kRegisterSize];
  sdk::for_each_run(views, kRegisterSize, [&](const auto& lines) {
    read(lines[1], condition);
    read(lines[2], a);
    read(lines[3], b);
    for (int64_t i = 0; i < lines[0].size; ++i) {
      // Without a branch, which a random mask would defeat.
      a[i] = (a[i] & -condition[i]) | (b[i] & (condition[i] - 1));
    }
    write(lines[0], a);
  });
}

void copy(const Launch& launch) {
  sdk::for_each_run(std::array{launch.outputs[0], launch.inputs[0]}, int64_t{1} << 30,
                    [](const auto& lines) { copy_line(lines[0], lines[1]); });
}

void fill(const Launch& launch) {
  TenonAttr value = launch.attrs[TENON_FILL_VALUE];
  const uint32_t dtype = value.kind == TENON_ATTR_FLOAT ? TENON_FLOAT64 : TENON_INT64;
  int64_t element = 0;
  copy_line({&element, launch.dtype, 0, 0, 1}, {&value.as, dtype, 0, 0, 1});
  sdk::for_each_run(std::array{launch.outputs[0]}, int64_t{1} << 30, [&](const auto& lines) {
    copy_line(lines[0], {&element, launch.dtype, 0, 0, lines[0].size});
  });
}

void iota(const Launch& launch) {
  int64_t values[kRegisterSize];
  int64_t next = 0;
  sdk::for_each_run(std::array{launch.outputs[0]}, kRegisterSize, [&](const auto& lines) {
    std::generate_n(values, lines[0].size, [&] { return next++; });
    write(lines[0], values);
  });
}

}  // namespace tenon::simulation
