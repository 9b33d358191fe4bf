// Which calls each of a device's declarations touches. docs/numerics.md is the contract.
#pragma once

#include "cases/case.hpp"
#include "cases/op_labels.hpp"

namespace tenon::conformance {

/// The declarations that count only where a kernel of the kind that they name has run.
inline constexpr uint32_t kInexactKernels =
    TENON_NUMERICS_REDUCED_PRECISION | TENON_NUMERICS_APPROXIMATE_FUNCTIONS;

/// Those of kInexactKernels that touch a kernel of this op.
uint32_t inexact_in(const Op& op, DType dtype);

/// A matrix product, convolution or attention.
bool multiplies_factors(const Op& op);

/// Whether the call only picks and moves elements, so that their bits stay.
bool only_moves(const Op& op, const Case& c);

/// Whether the call only compares, picks and moves, although its op may sum with another combiner.
bool selects(const Op& op, const Case& c);

constexpr bool fits_in_32_bits(int64_t value) { return value >= INT32_MIN && value <= INT32_MAX; }

/// Whether the call hands a device that narrows int64 a scalar that needs more than 32 bits.
bool has_unfit_scalar(const Op& op, const Case& c);

}  // namespace tenon::conformance
