// Exact solutions of small systems of linear equations with more rows than unknowns.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tenon::detail {

struct Fractions {
  std::vector<int64_t> numerators;
  int64_t denominator = 1;
};

/// Coefficients with a small denominator that combine the columns into `values`. Nothing if there
/// are none, or the columns depend on each other.
std::optional<Fractions> linear_fit(const std::vector<std::vector<int64_t>>& columns,
                                    const std::vector<int64_t>& values);

}  // namespace tenon::detail
