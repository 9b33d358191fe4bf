// The scheduler's choices: the order of the loops, the vector loop, and where to split a reduction.
#pragma once

#include <optional>

#include "schedule/phases.hpp"
#include "schedule/schedule.hpp"

namespace tenon::detail {

struct LoopPlan {
  struct Loop {
    /// The dimensions that are merged in it, outermost first. None for the one row of a formula
    /// that keeps no dimension.
    std::vector<size_t> dims;
    int64_t count = 1;
  };

  /// Each part of a reduced loop becomes a parallel iteration, and a later kernel combines them.
  struct Split {
    size_t loop = 0;
    int64_t factor = 0;
    /// Whether that kernel's vector loop is over the parts, or else over the rows.
    bool vector_over_parts = false;
  };

  /// Outermost first: at least one over rows, and then those over reduced dimensions.
  std::vector<Loop> loops;
  size_t over_rows = 0;
  /// How many of the first are parallel.
  size_t parallel = 0;
  /// The last parallel loop or the last of all.
  std::optional<size_t> vector;
  std::optional<Split> split;
};

LoopPlan plan_loops(const Formula& formula, const Phases& phases, const Target& target);

}  // namespace tenon::detail
