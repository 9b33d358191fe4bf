// The values that a result may have. docs/conformance.md states the bounds.
#pragma once

#include <functional>

#include "checks/oracle.hpp"

namespace tenon::conformance {

struct Expectation {
  std::string name;
  DType dtype = kFloat32;
  /// In `dtype` if the result must be exact, else in float64.
  HostArray values;
  /// For each element: how far the result may be off before it is rounded to `dtype`. Empty if it
  /// must be exact.
  std::vector<double> bounds;
  bool signed_zero = false;
  /// Whether NaN and both infinities pass for each other.
  bool either_non_finite = false;
  /// Whether a bool must be the byte 0 or 1.
  bool canonical_bools = false;
};

/// `results` are the oracle's own.
std::vector<Expectation> expect_results(const Op& op, const Case& c, const HostOperands& operands,
                                        const Oracle& oracle, std::vector<HostArray> results);

Expectation expect_gradient(const Op& op, const Case& c, const HostOperands& operands, size_t input,
                            HostArray gradient);

/// Rejects the first wrong element. `is_unwritten` may be empty.
void compare(const Op& op, const HostOperands& operands, const Expectation& expected,
             const HostArray& got, const std::function<bool(const std::byte*)>& is_unwritten);

}  // namespace tenon::conformance
