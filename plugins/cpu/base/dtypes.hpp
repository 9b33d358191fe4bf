// The C++ type of each dtype, and the type that its arithmetic is done in.
#pragma once

#include <hwy/base.h>
#include <tenon/plugin.h>

#include <cstdint>
#include <type_traits>

namespace tenon_cpu {

// Not `bool`, because any byte may arrive.
enum class Bool : uint8_t {};
using Float16 = hwy::float16_t;
using BFloat16 = hwy::bfloat16_t;

constexpr int dtype_count = 10;
constexpr TenonDTypes booleans = TENON_DTYPE(TENON_BOOL);
constexpr TenonDTypes integers = TENON_DTYPES_INTEGER;
constexpr TenonDTypes floats = TENON_DTYPES_FLOAT;
constexpr TenonDTypes doubles = TENON_DTYPE(TENON_FLOAT64);
constexpr TenonDTypes computed_in_float = floats & ~doubles;
constexpr TenonDTypes numbers = integers | floats;
constexpr TenonDTypes all_dtypes = TENON_DTYPES_ALL;

constexpr int64_t size_of(uint32_t dtype) {
  return (0x8422842111 >> (4 * dtype)) & 15;  // one hexadecimal digit each, the last dtype first
}

template <class T>
constexpr uint32_t dtype_of = std::is_same_v<T, Bool>       ? TENON_BOOL
                              : std::is_same_v<T, uint8_t>  ? TENON_UINT8
                              : std::is_same_v<T, int8_t>   ? TENON_INT8
                              : std::is_same_v<T, int16_t>  ? TENON_INT16
                              : std::is_same_v<T, int32_t>  ? TENON_INT32
                              : std::is_same_v<T, int64_t>  ? TENON_INT64
                              : std::is_same_v<T, Float16>  ? TENON_FLOAT16
                              : std::is_same_v<T, BFloat16> ? TENON_BFLOAT16
                              : std::is_same_v<T, float>    ? TENON_FLOAT32
                                                            : TENON_FLOAT64;

template <class T>
constexpr bool is_half = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

// float for the 16-bit floats, and a byte that is 0 or 1 for bool.
template <class T>
using Wide =
    std::conditional_t<is_half<T>, float, std::conditional_t<std::is_same_v<T, Bool>, uint8_t, T>>;

template <class T>
HWY_INLINE Wide<T> widen(T x) {
  if constexpr (std::is_same_v<T, Bool>) {
    return x != Bool{};
  } else if constexpr (is_half<T>) {
    return hwy::ConvertScalarTo<float>(x);
  } else {
    return x;
  }
}

template <class T>
HWY_INLINE T narrow(Wide<T> x) {
  if constexpr (is_half<T>) {
    return hwy::ConvertScalarTo<T>(x);
  } else {
    return static_cast<T>(x);
  }
}

template <class T>
HWY_INLINE bool is_nan(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return __builtin_isnan(x);
  } else {
    return false;
  }
}

// Calls `visit(T{})` for each dtype in the set.
template <TenonDTypes dtypes, class Visit>
HWY_INLINE void for_each_dtype(const Visit& visit) {
  const auto one = [&]<class T>(T zero) {
    if constexpr ((dtypes & TENON_DTYPE(dtype_of<T>)) != 0) {
      visit(zero);
    }
  };
  [&](auto... zeros) { (one(zeros), ...); }(float{}, BFloat16{}, int64_t{}, double{}, Float16{},
                                            Bool{}, int32_t{}, uint8_t{}, int8_t{}, int16_t{});
}

// Calls `visit(T{})` for the type of `dtype`, which is in the set.
template <TenonDTypes dtypes = all_dtypes, class Visit>
HWY_INLINE void with_dtype(uint32_t dtype, const Visit& visit) {
  for_each_dtype<dtypes>([&]<class T>(T zero) {
    if (dtype == dtype_of<T>) {
      visit(zero);
    }
  });
}

}  // namespace tenon_cpu
