// The combiners of reduce, scan and scatter, on single values.
#pragma once

#include <limits>

#include "base/dtypes.hpp"

namespace tenon_cpu {

template <int combiner, class T>
HWY_INLINE T combine(T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if constexpr (combiner == TENON_COMBINE_SUM) {
    return static_cast<T>(Wrapping(a) + Wrapping(b));
  } else if constexpr (combiner == TENON_COMBINE_PROD) {
    return static_cast<T>(Wrapping(a) * Wrapping(b));
  } else if constexpr (combiner == TENON_COMBINE_MAX) {
    return a > b || is_nan(a) ? a : b;
  } else if constexpr (combiner == TENON_COMBINE_MIN) {
    return a < b || is_nan(a) ? a : b;
  } else {
    return b;
  }
}

// The value that leaves every other unchanged: for a sum that is -0, as -0 + 0 is 0.
template <int combiner, class T>
constexpr T identity() {
  using Limits = std::numeric_limits<T>;
  if constexpr (combiner == TENON_COMBINE_SUM) {
    return -T(0);
  } else if constexpr (combiner == TENON_COMBINE_PROD) {
    return 1;
  } else if constexpr (combiner == TENON_COMBINE_MAX) {
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  } else {
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }
}

// Calls `visit(T{}, std::integral_constant<int, combiner>())` for any combiner but REPLACE.
template <class Visit>
HWY_INLINE void with_combiner(uint32_t dtype, int64_t combiner, const Visit& visit) {
  const auto with = [&]<TenonDTypes dtypes, int constant>() {
    with_dtype<dtypes>(dtype,
                       [&](auto zero) { visit(zero, std::integral_constant<int, constant>()); });
  };
  if (combiner == TENON_COMBINE_SUM) {
    with.template operator()<numbers, TENON_COMBINE_SUM>();
  } else if (combiner == TENON_COMBINE_PROD) {
    with.template operator()<numbers, TENON_COMBINE_PROD>();
  } else if (combiner == TENON_COMBINE_MAX) {
    with.template operator()<all_dtypes, TENON_COMBINE_MAX>();
  } else {
    with.template operator()<all_dtypes, TENON_COMBINE_MIN>();
  }
}

}  // namespace tenon_cpu
