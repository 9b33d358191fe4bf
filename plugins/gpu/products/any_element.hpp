// Elements whose dtype a kernel learns only when it runs. The branch is the same for all threads
// and cheap beside a product's arithmetic, and one kernel then serves several dtypes.
#pragma once

#include "base/elements.hpp"

namespace tenon::gpu {

/// `Sum` is float for float32 and the 16-bit floats, double, or uint64_t for every integer.
template <class Sum>
GPU_FUNCTION Sum load_any(const void* base, int64_t at, uint32_t dtype) {
  if constexpr (std::is_same_v<Sum, float>) {
    if (dtype == TENON_FLOAT32) {
      return static_cast<const float*>(base)[at];
    }
    const uint16_t bits = static_cast<const uint16_t*>(base)[at];
    return dtype == TENON_FLOAT16 ? widen(Float16{bits}) : widen(BFloat16{bits});
  } else if constexpr (std::is_same_v<Sum, double>) {
    return static_cast<const double*>(base)[at];
  } else {
    // Results wrap around to the same width, so the sign does not matter.
    // clang-format off
    switch (dtype) {
      case TENON_INT64: return static_cast<const uint64_t*>(base)[at];
      case TENON_INT32: return static_cast<const uint32_t*>(base)[at];
      case TENON_INT16: return static_cast<const uint16_t*>(base)[at];
      default:          return static_cast<const uint8_t*>(base)[at];
    }
    // clang-format on
  }
}

template <class Sum>
GPU_FUNCTION void store_any(void* base, int64_t at, uint32_t dtype, Sum value) {
  if constexpr (std::is_same_v<Sum, float>) {
    if (dtype == TENON_FLOAT32) {
      static_cast<float*>(base)[at] = value;
    } else if (dtype == TENON_FLOAT16) {
      static_cast<Float16*>(base)[at] = narrow<Float16>(value);
    } else {
      static_cast<BFloat16*>(base)[at] = narrow<BFloat16>(value);
    }
  } else if constexpr (std::is_same_v<Sum, double>) {
    static_cast<double*>(base)[at] = value;
  } else if (dtype == TENON_INT64) {
    static_cast<uint64_t*>(base)[at] = value;
  } else if (dtype == TENON_INT32) {
    static_cast<uint32_t*>(base)[at] = static_cast<uint32_t>(value);
  } else if (dtype == TENON_INT16) {
    static_cast<uint16_t*>(base)[at] = static_cast<uint16_t>(value);
  } else {
    static_cast<uint8_t*>(base)[at] = static_cast<uint8_t>(value);
  }
}

}  // namespace tenon::gpu
