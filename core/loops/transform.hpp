// Transformations that keep what a nest computes, up to the order of combining stores. Each changes
// only what it is given, or refuses and changes nothing. A loop keeps its variable unless it says
// otherwise. Those that rearrange a loop refuse one that is parallel or vector.
#pragma once

#include "loops/nest.hpp"

namespace tenon::detail::loops {

struct [[nodiscard]] Outcome {
  explicit operator bool() const { return refusal.empty(); }

  /// Why nothing was changed. Empty after a change.
  std::string refusal;
  /// The loops that the transformation names as its result.
  std::vector<Var> loops;
};

/// `var` becomes the loop over whole parts of `factor` iterations. Gives the loop inside each part,
/// and then the one over the remaining iterations, if there are any.
Outcome split_with_tail(Nest& nest, Var var, int64_t factor);
/// Likewise, but the last part is whole too, and a condition leaves out what lies past the end.
Outcome split_with_mask(Nest& nest, Var var, int64_t factor);

/// Makes `outer` run the iterations of the only statement in it, the loop `inner`. Every index must
/// step through them evenly.
Outcome merge(Nest& nest, Var outer, Var inner);

/// Puts perfectly nested loops in this order, outermost first. Conditions between them move inside.
Outcome reorder(Nest& nest, const std::vector<Var>& order);

/// Appends the body of the loop that follows `first`, and has its count, to that of `first`.
Outcome fuse(Nest& nest, Var first, Var second);

/// Makes one loop for each run of the body's statements, and gives them. `pivots` ascend, and are
/// the places of the statements that start the second and later runs.
Outcome distribute(Nest& nest, Var var, const std::vector<size_t>& pivots);
/// Each statement gets a loop.
Outcome distribute_over_statements(Nest& nest, Var var);
/// Each inner loop gets one, and so does each run of other statements.
Outcome distribute_over_inner_loops(Nest& nest, Var var);

/// Replaces each load of a local by the value of its one store, and removes that store and the
/// loops that it leaves empty. The local is left with no elements.
Outcome inline_local(Nest& nest, ArrayId local);

/// Moves the statement that writes a local to the start of the loop `var`, which holds all of its
/// readers. Each iteration computes only the box of elements that it reads, and declares the local.
Outcome compute_at(Nest& nest, ArrayId local, Var var);

/// For each array whose same elements all iterations of `var` combine into, gives each iteration a
/// part of a new local, and combines the parts after the outermost statement around `var`. The
/// later loop `tail` gets one more part, and then they are combined after that. Gives the outer
/// loop of each such nest, which is over the elements and holds one over the parts.
Outcome rfactor(Nest& nest, Var var, Var tail = Var::none);

/// No vector loop lies in another.
Outcome vectorize(Nest& nest, Var var);
Outcome parallelize(Nest& nest, Var var);

/// Removes conditions that the ranges of the loops and the outer conditions decide, shortens a loop
/// whose whole body has a condition on it alone, and removes loops that are empty or plain and of
/// one iteration.
void simplify(Nest& nest);

}  // namespace tenon::detail::loops
