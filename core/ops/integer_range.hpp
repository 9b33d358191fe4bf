// For ops whose own constants and steps must stay within the integers that a device keeps.
#pragma once

#include <tenon/device.hpp>

#include "runtime/device_state.hpp"

namespace tenon::detail {

inline bool narrows_int64(Device device) {
  return (device.state().info.numerics & TENON_NUMERICS_NARROW_INT64) != 0;
}

/// Of a signed dtype. The lowest is its complement.
inline int64_t greatest_integer(DType dtype, Device device) {
  const int64_t greatest = INT64_MAX >> (64 - 8 * element_size(dtype));
  return dtype == kInt64 && narrows_int64(device) ? INT32_MAX : greatest;
}

}  // namespace tenon::detail
