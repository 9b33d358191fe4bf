// The values that a result may have. docs/numerics.md states them.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "numerics/judged_call.hpp"

namespace tenon::detail {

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
  /// For each element: whether the contract lets it be anything. Empty if none may.
  std::vector<bool> open;
  /// Whether nobody reads it, so that it need not even be written.
  bool unused = false;
  /// What subnormal inputs lead to if they are taken as zero.
  std::vector<Expectation> flushed;
};

/// How an oracle takes a call: in its own dtypes, with every float as float64, or the same from the
/// magnitudes of the inputs and attributes.
enum class Form : uint8_t { own, wide, magnitudes };

/// The oracle's results for the call's inputs, or for others in their place.
using Evaluate = std::function<std::vector<HostArray>(Form, const std::vector<const HostArray*>&)>;

/// One for each result, of these dtypes. It asks for no form that it does not need.
std::vector<Expectation> expect_results(const JudgedCall& call, std::span<const DType> dtypes,
                                        const Evaluate& evaluate);

/// `values` are the oracle's, in float64. The steps round to `coarsest`.
Expectation expect_derivative(const JudgedCall& call, std::string name, DType dtype, DType coarsest,
                              HostArray values);

/// Whether element `i` of `got`, which has the expected dtype and shape, is right.
bool is_acceptable(const Expectation& expected, const HostArray& got, int64_t i);

/// "expected 2 +- 1e-06, for a = 1, b = 1"
std::string describe_expected(const Op& op, std::span<const HostArray* const> inputs,
                              const Expectation& expected, int64_t i);

}  // namespace tenon::detail
