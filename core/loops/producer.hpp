// What inline and compute-at share: which iteration of a producer wrote an element.
#pragma once

#include "loops/dependence.hpp"

namespace tenon::detail::loops {

/// A loop that tells a producer's elements apart.
struct Axis {
  Statement* loop;
  int64_t stride;
};

/// The loops below the first `shared` of the path, from the largest |stride| to the smallest.
/// Nothing if two of their iterations may write one element.
std::optional<std::vector<Axis>> axes_of(const Access& write, size_t shared);

/// The iteration of each axis in which `write` stores what `read` loads, if those are affine.
std::optional<std::vector<Index>> iterations_for(const Access& read, const Access& write,
                                                 const std::vector<Axis>& axes);

size_t shared_length(const Path& a, const Path& b);

/// The statement at this depth on the way to an access.
Statement* branch_to(const Access& access, size_t depth);

/// Whether an access lies in the body at the end of the path's first `shared`, from `first` to
/// `last`.
bool lies_between(const Access& access, const Path& path, size_t shared, const Statement* first,
                  const Statement* last);

/// Removes a statement, and then those around it that are empty. The path's first is in the nest's
/// own body.
void remove_statement(Nest& nest, Path around, const Statement* statement);

Outcome check_local(const Nest& nest, ArrayId local);

}  // namespace tenon::detail::loops
