// Optional C++ helper: the ops of <tenon/ops.h> on single elements, where C++'s own operators give
// another result or none. T is a built-in integer or float.
#pragma once

#include <tenon/plugin.h>

#include <cmath>
#include <tenon/sdk/status.hpp>
#include <type_traits>

namespace tenon::sdk {

/// Integers wrap around, which C++ promises only of unsigned ones.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class T>
T add(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <class T>
T sub(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <class T>
T mul(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}

template <class T>
T div(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) {
      throw Failure(TENON_DIVISION_BY_ZERO, "integer division by zero");
    }
    if (std::is_signed_v<T> && b == T(-1)) {
      return sub(T{0}, a);
    }
  }
  return static_cast<T>(a / b);
}

template <class T>
T fmod(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return sub(a, mul(div(a, b), b));
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
T pow(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b < 0 && a != 1 && a != T(-1)) {
      return 0;
    }
    T power = 1;
    for (auto bits = static_cast<uint64_t>(b); bits != 0; bits >>= 1, a = mul(a, a)) {
      power = (bits & 1) != 0 ? mul(power, a) : power;
    }
    return power;
  } else {
    return std::pow(a, b);
  }
}

template <class T>
T shift_left(T a, T b) {
  return static_cast<uint64_t>(b) < 64 ? static_cast<T>(static_cast<uint64_t>(a) << b) : 0;
}

template <class T>
T shift_right(T a, T b) {
  return static_cast<T>(static_cast<int64_t>(a) >> (static_cast<uint64_t>(b) < 64 ? b : 63));
}

template <class T>
T maximum(T a, T b) {
  return a > b || std::isnan(a) ? a : b;
}

template <class T>
T minimum(T a, T b) {
  return a < b || std::isnan(a) ? a : b;
}

/// The order of sort and argmax: NaN is greatest.
template <class T>
bool precedes(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

/// `combiner` is a TENON_COMBINE_* value.
template <class T>
T combine(int64_t combiner, T total, T next) {
  // clang-format off
  switch (combiner) {
    case TENON_COMBINE_SUM:  return add(total, next);
    case TENON_COMBINE_PROD: return mul(total, next);
    case TENON_COMBINE_MAX:  return maximum(total, next);
    case TENON_COMBINE_MIN:  return minimum(total, next);
    default:                 return next;
  }
  // clang-format on
}

}  // namespace tenon::sdk
