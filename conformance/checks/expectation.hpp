// The values that a result may have. docs/numerics.md states them.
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
  /// Whether a subnormal may be zero, and an int64 its low 32 bits.
  bool flushes = false;
  bool wraps = false;
  /// What subnormal inputs lead to if they are taken as zero.
  std::vector<Expectation> flushed;
};

/// The case with only those declarations that touch a call in which such `inexact` kernels ran.
Case as_judged(Case c, uint32_t inexact);

/// Whether a device that narrows int64 may find that a value which it computes does not fit.
bool may_overflow(const Op& op, const Case& c, const std::vector<HostArray>& results);

/// `results` are the oracle's own.
std::vector<Expectation> expect_results(const Op& op, const Case& c, const HostOperands& operands,
                                        const Oracle& oracle, std::vector<HostArray> results);

/// `values` are the oracle's, in float64.
Expectation expect_derivative(const Op& op, const Case& c, const HostOperands& operands,
                              std::string name, DType dtype, HostArray values);

/// Rejects the first wrong element. `is_unwritten` may be empty.
void compare(const Op& op, const HostOperands& operands, const Expectation& expected,
             const HostArray& got, const std::function<bool(const std::byte*)>& is_unwritten);

}  // namespace tenon::conformance
