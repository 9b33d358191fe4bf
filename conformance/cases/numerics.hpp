// Which calls each of a device's declarations touches. docs/numerics.md is the contract.
#pragma once

#include "cases/case.hpp"
#include "cases/op_labels.hpp"
#include "numerics/judged_call.hpp"

namespace tenon::conformance {

using detail::inexact_in;
using detail::kInexactKernels;
using detail::multiplies_factors;

/// Whether the call only compares, picks and moves, although its op may sum with another combiner.
bool selects(const Op& op, const Case& c);

constexpr bool fits_in_32_bits(int64_t value) { return value >= INT32_MIN && value <= INT32_MAX; }

/// Whether the call hands a device that narrows int64 a scalar that needs more than 32 bits.
bool has_unfit_scalar(const Op& op, const Case& c);

}  // namespace tenon::conformance
