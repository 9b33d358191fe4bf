// From a formula to naive loop nests.
#pragma once

#include "loops/nest.hpp"
#include "schedule/loop_plan.hpp"

namespace tenon::detail {

/// One store, under a loop for each dimension in the formula's order. There is one for each store
/// and reduction, for each value that is worth keeping for a later pass, and for each that must be
/// taken before a store overwrites what it loads. Other terms are part of their users' expressions.
struct Stage {
  int phase = 0;
  /// For each dimension, or none for a reduced one outside a pass.
  std::vector<loops::Var> vars;
  /// A loop of one iteration around it all, if the formula keeps no dimension.
  loops::Var only_row = loops::Var::none;
  loops::ArrayId array = -1;
  /// For a value that is kept: the work of computing it again, in additions. Otherwise 0.
  int saving = 0;
};

struct Lowered {
  /// Its body has one statement for each stage.
  loops::Nest nest;
  /// In the order of their phases.
  std::vector<Stage> stages;
  /// For each of the nest's first arrays, which are not locals, the formula's that it is part of.
  std::vector<int32_t> origins;
};

/// Locals are dense in the order of the plan's loops.
Lowered lower(const Formula& formula, const Phases& phases, const LoopPlan& plan);

}  // namespace tenon::detail
