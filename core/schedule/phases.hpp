// When each part of a formula can be computed.
#pragma once

#include <vector>

#include "schedule/formula.hpp"

namespace tenon::detail {

/// An odd phase is a pass over the whole box. An even one runs once for each row, which is an index
/// of the dimensions that are not reduced, and sees the reductions of the passes before it.
constexpr bool is_pass(int phase) { return phase % 2 == 1; }

struct Phases {
  struct Term {
    /// Whether a store needs it.
    bool live = false;
    /// Whether it depends on a reduced dimension.
    bool varies = false;
    /// The longest chain of reductions that ends in it.
    int level = 0;
    /// For a load: the store that overwrites it, or -1.
    int32_t overwritten_by = -1;
  };

  /// A reduction's.
  int of_term(size_t term) const { return 2 * terms[term].level - 1; }

  std::vector<Term> terms;
  /// As early as can be, but not before the last phase that may load what it overwrites.
  std::vector<int> of_stores;
  /// The levels of reductions, and one more if a pass after them stores.
  int passes = 0;
  bool reduces = false;
};

Phases phases_of(const Formula& formula);

bool varies_in_reduced(const Formula& formula, const Formula::Position& at);

}  // namespace tenon::detail
