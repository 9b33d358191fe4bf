#pragma once

#include <cstdint>
#include <tenon/dtype.hpp>
#include <type_traits>

namespace tenon {

/// A bool, an integer or a float, passed by value.
class Scalar {
 public:
  constexpr Scalar() = default;

  template <class T>
    requires std::is_arithmetic_v<T>
  constexpr Scalar(T value) {
    if constexpr (std::is_floating_point_v<T>) {
      type_ = kFloat64;
      real_ = static_cast<double>(value);
    } else {
      type_ = std::is_same_v<T, bool> ? kBool : kInt64;
      integer_ = static_cast<int64_t>(+value);
    }
  }

  /// kBool, kInt64 or kFloat64.
  constexpr DType type() const { return type_; }
  constexpr bool is_floating_point() const { return type_ == kFloat64; }

  /// Converts as a cast between dtypes does: to an integer it truncates and wraps.
  template <class T>
  constexpr T to() const {
    if (!is_floating_point()) {
      return static_cast<T>(integer_);
    }
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      const bool fits = real_ >= -0x1p63 && real_ < 0x1p63;
      return static_cast<T>(fits ? static_cast<int64_t>(real_) : INT64_MIN);
    } else {
      return static_cast<T>(real_);
    }
  }

 private:
  DType type_ = kInt64;
  int64_t integer_ = 0;
  double real_ = 0;
};

}  // namespace tenon
