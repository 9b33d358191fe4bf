// The sizes at which a sample is tried.
#pragma once

#include "cases/random.hpp"
#include "cases/resize.hpp"

namespace tenon::conformance {

/// Sizes on both sides of vector and tile widths.
std::vector<Variant> edge_sizes(const Op& op, const Case& sample);

/// More of them, for Level::full.
std::vector<Variant> more_sizes(const Op& op, const Case& sample);

/// Sizes that are all tail.
std::vector<Variant> short_sizes(const Op& op, const Case& sample);

/// Lines of several blocks, whose parts must be merged: along a dimension, or in a matrix product.
std::vector<Variant> long_lines(const Op& op, const Case& sample);

/// Sizes that reach threaded and blocked code, and long reductions. Outside float32, some are
/// halved.
std::vector<Variant> large_sizes(const Op& op, const Case& sample);

/// Sizes past the limits of a launch grid, for ops that take any number of elements.
std::vector<Variant> huge_sizes(const Op& op, const Case& sample);

/// Any size, up to some thousands of elements.
Case drawn_size(const Op& op, const Case& sample, Random& random);

/// No elements, and no dimensions. The op may refuse some of them.
std::vector<Variant> degenerate_sizes(const Op& op, const Case& sample);

}  // namespace tenon::conformance
