// Samples at other sizes, by what an op's family says about its dimensions.
#pragma once

#include <string>
#include <vector>

#include "cases/case.hpp"
#include "cases/op_labels.hpp"
#include "numerics/judged_call.hpp"

namespace tenon::conformance {

struct Variant {
  std::string name;
  Case c;
};

/// How an op's samples can be resized.
enum class Sizing : uint8_t { any_shape, any_length, lines, matrices, factors, scaled };

Sizing sizing_of(const Op& op, const Case& sample);

/// The sample at each of these sizes, whose meaning follows from its Sizing.
std::vector<Variant> resized(const Op& op, const Case& sample, const std::vector<Shape>& all);

/// Gives each size of the first two dimensions, and each of the others, each of `sizes` in turn,
/// wherever it occurs among them. The op refuses some of the results.
std::vector<Variant> stretched(const Case& sample, const Shape& sizes, int64_t most_elements);

/// Whether any shape will do, given to all operands alike.
bool takes_any_shape(const Op& op, const Case& sample);

using detail::is_matrix_product;

/// Gives every operand this shape.
Case with_shape(Case sample, const Shape& shape);

/// The shape that an elementwise sample's operands broadcast to.
Shape broadcast_shape(const Case& sample);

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

}  // namespace tenon::conformance
