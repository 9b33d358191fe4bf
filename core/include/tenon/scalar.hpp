#pragma once

#include <bit>
#include <cstdint>
#include <tenon/dtype.hpp>
#include <type_traits>

namespace tenon {

namespace detail {
[[noreturn]] void throw_not_real(double real, double imag);
}

/// A bool, an integer, a float or a complex number, passed by value.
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

  template <ComplexNumber T>
  constexpr Scalar(T value) : Scalar(value.real(), value.imag()) {}
  constexpr explicit Scalar(double real, double imag)
      : type_(kComplexDouble), integer_(std::bit_cast<int64_t>(imag)), real_(real) {}

  /// kBool, kInt64, kFloat64 or kComplexDouble.
  constexpr DType type() const { return type_; }
  constexpr bool is_floating_point() const { return type_ == kFloat64; }
  constexpr bool is_complex() const { return type_ == kComplexDouble; }
  constexpr double real() const { return type_ < kFloat64 ? static_cast<double>(integer_) : real_; }
  constexpr double imag() const { return is_complex() ? std::bit_cast<double>(integer_) : 0; }

  template <ComplexNumber T>
  constexpr T to() const {
    return T(real(), imag());
  }
  /// Converts as a cast between dtypes does: to an integer it truncates and wraps. Throws TypeError
  /// if an imaginary part would be lost.
  template <class T>
  constexpr T to() const {
    if (type_ < kFloat64) {
      return static_cast<T>(integer_);
    }
    if (imag() != 0) [[unlikely]] {
      if constexpr (std::is_same_v<T, bool>) {
        return true;
      }
      detail::throw_not_real(real_, imag());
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
  int64_t integer_ = 0;  ///< or the bits of the imaginary part
  double real_ = 0;
};

}  // namespace tenon
