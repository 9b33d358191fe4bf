// What is known of a term's values before they are computed. It keeps random formulas where two
// correct implementations agree, and says how closely.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <tenon/dtype.hpp>

namespace tenon::detail {

struct ValueBounds {
  double magnitude() const { return std::max(-low, high); }

  DType dtype = kFloat32;
  double low = 0;
  double high = 0;
  /// How far two correct implementations may differ.
  double error = 0;
  /// If they do not: every value is a multiple of 2 to the power -fraction_bits.
  int fraction_bits = 0;
};

/// Every value of an integer dtype, or of bool.
ValueBounds whole_range(DType dtype);

/// Nothing if the op might jump, fail, overflow or lose its accuracy on such arguments.
std::optional<ValueBounds> bounds_of_apply(uint32_t op, DType dtype,
                                           std::span<const ValueBounds> args);
std::optional<ValueBounds> bounds_of_reduce(uint32_t combiner, const ValueBounds& x, int64_t count);

}  // namespace tenon::detail
