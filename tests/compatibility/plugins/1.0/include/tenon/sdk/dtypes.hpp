// Optional C++ helper: a type for each dtype, conversions between them, and dispatch.
#pragma once

#include <tenon/plugin.h>

#include <bit>
#include <tenon/sdk/status.hpp>
#include <type_traits>

namespace tenon::sdk {

/// C++'s bool may hold only 0 or 1. A tensor's may hold any byte.
struct Bool {
  uint8_t bits;

  static Bool from(bool value) { return {value}; }
  bool value() const { return bits != 0; }
};

struct Float16 {
  uint16_t bits;

  /// Rounds to nearest even.
  static Float16 from(float value) {
    const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
    const uint32_t magnitude = std::bit_cast<uint32_t>(value) & 0x7fffffff;
    uint32_t rest = 0;
    if (magnitude >= 0x47800000) {  // 65536 or more, or NaN
      rest = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {  // subnormal: floats near 0.5 have the same spacing
      rest = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
    } else {
      rest = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
    }
    return {static_cast<uint16_t>(sign | rest)};
  }

  float value() const {
    const uint32_t rest = bits & 0x7fffU;
    const uint32_t magnitude = rest < 0x400
                                   ? std::bit_cast<uint32_t>(static_cast<float>(rest) * 0x1p-24F)
                                   : (rest << 13) + (rest < 0x7c00 ? 0x38000000 : 0x70000000);
    return std::bit_cast<float>((bits & 0x8000U) << 16 | magnitude);
  }
};

struct BFloat16 {
  uint16_t bits;

  /// Rounds to nearest even.
  static BFloat16 from(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    const bool is_nan = (all & 0x7fffffff) > 0x7f800000;
    return {
        static_cast<uint16_t>((is_nan ? all | 0x400000 : all + 0x7fff + (all >> 16 & 1)) >> 16)};
  }

  float value() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

constexpr bool is_float(uint32_t dtype) { return (TENON_DTYPES_FLOAT & TENON_DTYPE(dtype)) != 0; }

/// Converts as the copy op does. NaN, or a float beyond int64, gives the integer 0.
template <class To, class From>
To convert(From x) {
  if constexpr (std::is_class_v<From>) {
    return convert<To>(x.value());
  } else if constexpr (std::is_same_v<To, Bool>) {
    return To::from(x != From{0});
  } else if constexpr (std::is_class_v<To>) {
    return To::from(static_cast<float>(x));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return static_cast<To>(x >= -0x1p63F && x < 0x1p63F ? static_cast<int64_t>(x) : 0);
  } else {
    return static_cast<To>(x);
  }
}

/// Calls `body` with a zero of the dtype's type:
///
///   dispatch(call->dtype, [&]<class T>(T) { ... });
template <class Body>
auto dispatch(uint32_t dtype, Body body) {
  // clang-format off
  switch (dtype) {
    case TENON_BOOL:     return body(Bool{});
    case TENON_UINT8:    return body(uint8_t{});
    case TENON_INT8:     return body(int8_t{});
    case TENON_INT16:    return body(int16_t{});
    case TENON_INT32:    return body(int32_t{});
    case TENON_INT64:    return body(int64_t{});
    case TENON_FLOAT16:  return body(Float16{});
    case TENON_BFLOAT16: return body(BFloat16{});
    case TENON_FLOAT32:  return body(float{});
    case TENON_FLOAT64:  return body(double{});
  }
  // clang-format on
  throw Failure(TENON_FAILED, "there is no dtype " + std::to_string(dtype));
}

inline int64_t element_size(uint32_t dtype) {
  return dispatch(dtype, [](auto zero) { return int64_t{sizeof zero}; });
}

}  // namespace tenon::sdk
