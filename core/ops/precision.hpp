// The formats of the floating-point dtypes.
#pragma once

#include <tenon/dtype.hpp>

namespace tenon::detail {

/// With the implicit one.
constexpr int significant_bits(DType dtype) {
  return dtype == kFloat64 ? 53 : (dtype == kFloat32 ? 24 : (dtype == kFloat16 ? 11 : 8));
}

/// The power of two at which the dtype overflows.
constexpr int overflow_exponent(DType dtype) {
  return dtype == kFloat64 ? 1024 : (dtype == kFloat16 ? 16 : 128);
}

}  // namespace tenon::detail
