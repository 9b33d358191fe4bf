#pragma once

#include "fusion/grouping.hpp"
#include "schedule/formula.hpp"

namespace tenon::detail {

struct BoundFormula {
  Formula formula;
  /// Where its arrays are: those that it only reads, and then the others.
  std::vector<View> inputs;
  std::vector<View> outputs;
};

/// The unit has a group. 16-bit floats are rounded after each node, as their kernels round them.
BoundFormula formula_of(const Graph& graph, const Usage& usage, const Unit& unit);

}  // namespace tenon::detail
