// Seeded formulas with their data, for tests and for conformance.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "numerics/host_array.hpp"
#include "schedule/formula.hpp"

namespace tenon::detail {

struct FormulaChoices {
  /// As TenonCompileTable's. It takes copy for some dtype. If empty, it takes everything.
  std::function<bool(uint32_t op, DType dtype)> supports;
  /// At least 2.
  uint32_t max_arrays = 8;
  /// The most indices of the box: at least 16.
  int64_t max_volume = 4096;
};

/// All of its values are finite, and nothing that jumps (floor, lt, a cast to an integer) depends
/// on an approximated function or on the order of a sum.
struct RandomFormula {
  Formula formula;
  /// What each array holds at first, gaps and outputs too. Each has one dimension.
  std::vector<HostArray> arrays;
  /// For each array, how far from `evaluate`'s a correct stored element may be. Often 0.
  std::vector<double> tolerances;
};

/// The same seed and choices give the same formula on every machine.
RandomFormula random_formula(uint64_t seed, const FormulaChoices& choices = {});

/// Empty if `results` are what the formula leaves in its arrays, the elements that it must not
/// touch included. Otherwise, the first that is wrong. Further arrays are ignored.
std::string wrong_result(const RandomFormula& sample, std::span<const HostArray> results);

}  // namespace tenon::detail
