// The values that a result may have. docs/numerics.md states them.
#pragma once

#include <functional>

#include "checks/oracle.hpp"

namespace tenon::conformance {

using detail::Expectation;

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

/// Rejects the outputs of a factorisation if they do not fit together. They have passed compare().
void compare_factors(const Op& op, const Case& c, const HostOperands& operands,
                     std::span<const Expectation> expected, std::span<const HostArray> got);

}  // namespace tenon::conformance
