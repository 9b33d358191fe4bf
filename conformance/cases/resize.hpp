// Samples at other sizes, by what an op's family says about its dimensions.
#pragma once

#include <string>
#include <vector>

#include "cases/case.hpp"
#include "cases/op_labels.hpp"
#include "cases/random.hpp"
#include "numerics/judged_call.hpp"

namespace tenon::conformance {

struct Variant {
  std::string name;
  Case c;
};

/// Whether any shape will do, given to all operands alike.
bool takes_any_shape(const Op& op, const Case& sample);

using detail::is_matrix_product;

/// Gives every operand this shape.
Case with_shape(Case sample, const Shape& shape);

/// The shape that an elementwise sample's operands broadcast to.
Shape broadcast_shape(const Case& sample);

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

/// A few hundred elements, with a tail in every dimension.
Case small(const Op& op, const Case& sample);

/// A size at which the inputs have one shape, and so does their transpose, if the op allows.
Case square(const Op& op, const Case& sample);

/// A size at which two dimensions can change places, and the shape can be reversed, if the op
/// allows.
Case boxy(const Op& op, const Case& sample);

/// Changes every dimension of one size, in all operands.
Case with_size_replaced(Case sample, int64_t from, int64_t to);

/// A size with room for every special value, and for ties.
Case roomy(const Op& op, const Case& sample);

/// No elements, and no dimensions. The op may refuse some of them.
std::vector<Variant> degenerate_sizes(const Op& op, const Case& sample);

}  // namespace tenon::conformance
