// Elementwise comparisons, and choices between operands.
#include "ops/define.hpp"

namespace tenon {
namespace {

/// The gradient of the operand that wins unless `loses`. A tie shares it evenly.
Tensor share_of_winner(const Point& at, const Tensor& loses, const Tensor& v) {
  return where(loses, 0, where(at.in(0) == at.in(1), v / 2, v));
}

constexpr Derivative kUnlessFirstIsLess{
    reads::in0 | reads::in1,
    [](const Point& at, const Tensor& v) { return share_of_winner(at, at.in(0) < at.in(1), v); }};
constexpr Derivative kUnlessFirstIsMore{
    reads::in0 | reads::in1,
    [](const Point& at, const Tensor& v) { return share_of_winner(at, at.in(0) > at.in(1), v); }};

const Op maximum_op({
    .signature = "maximum(a, b) -> out",
    .id = 12,
    .doc = "The greater one: NaN if either is, and either zero for zeros of both signs.",
    .family = Family::elementwise,
    .either_zero = true,
    .derivatives = {kUnlessFirstIsLess, kUnlessFirstIsMore},
    .samples = "* *",
});

const Op minimum_op({
    .signature = "minimum(a, b) -> out",
    .id = 66,
    .doc = "The lesser one: NaN if either is, and either zero for zeros of both signs.",
    .family = Family::elementwise,
    .either_zero = true,
    .decompose = [](const Call& call) -> Results {
      const Tensor& a = call.in(0);
      const Tensor& b = call.in(1);
      return where(b == b, where(b < a, b, a), b);  // NOLINT(misc-redundant-expression)
    },
    .derivatives = {kUnlessFirstIsMore, kUnlessFirstIsLess},
    .samples = "* *",
});

const Op eq_op({
    .signature = "eq(a, b) -> out: bool",
    .id = 13,
    .doc = "a == b.",
    .family = Family::elementwise,
    .samples = "* *",
});

const Op lt_op({
    .signature = "lt(a, b) -> out: bool",
    .id = 14,
    .doc = "a < b.",
    .family = Family::elementwise,
    .samples = "* *",
});

const Op where_op({
    .signature = "where(condition: bool, a, b) -> out",
    .id = 15,
    .doc = "condition ? a : b. The other one may hold anything.",
    .family = Family::elementwise,
    .derivatives = {{
        {},
        {reads::in0, [](const Point& at, const Tensor& v) { return where(at.in(0), v, 0); }},
        {reads::in0, [](const Point& at, const Tensor& v) { return where(at.in(0), 0, v); }},
    }},
    .samples = "*:bool * *",
});

}  // namespace

/// @op method in_place out
Tensor eq(const Operand& self, const Operand& other, Out out) {
  return call(eq_op, {self, other}, {}, out);
}

/// @op method in_place out family=elementwise alias=not_equal
/// @sample * *
Tensor ne(const Operand& self, const Operand& other, Out out) {
  return bitwise_not(eq(self, other), out);
}

/// @op method in_place out alias=less
Tensor lt(const Operand& self, const Operand& other, Out out) {
  return call(lt_op, {self, other}, {}, out);
}

/// @op method in_place out family=elementwise alias=greater
/// @sample * *
Tensor gt(const Operand& self, const Operand& other, Out out) { return lt(other, self, out); }

/// @op method in_place out family=elementwise alias=less_equal
/// @sample * *
Tensor le(const Operand& self, const Operand& other, Out out) {
  return bitwise_or(lt(self, other), eq(self, other), out);
}

/// @op method in_place out family=elementwise alias=greater_equal
/// @sample * *
Tensor ge(const Operand& self, const Operand& other, Out out) { return le(other, self, out); }

/// @op method family=elementwise
/// @sample *
Tensor isnan(const Tensor& self) { return ne(self, self); }

/// @op method out
Tensor maximum(const Operand& self, const Operand& other, Out out) {
  return call(maximum_op, {self, other}, {}, out);
}

/// @op method out
Tensor minimum(const Operand& self, const Operand& other, Out out) {
  return call(minimum_op, {self, other}, {}, out);
}

/// The same as maximum.
/// @op method out
Tensor max(const Tensor& self, const Tensor& other, Out out) { return maximum(self, other, out); }

/// The same as minimum.
/// @op method out
Tensor min(const Tensor& self, const Tensor& other, Out out) { return minimum(self, other, out); }

/// `self` where the condition holds, and `other` elsewhere.
/// @op out
Tensor where(const Tensor& condition, const Operand& self, const Operand& other, Out out) {
  return call(where_op, {condition, self, other}, {}, out);
}

/// The positions of the elements that are not zero, as one tensor for each dimension. Waits for the
/// current stream.
/// @op
std::vector<Tensor> where(const Tensor& condition) { return nonzero_numpy(condition); }

/// Whether both have the same shape and elements. Waits for the current stream.
/// @op method
bool equal(const Tensor& self, const Tensor& other) {
  return self.sizes() == other.sizes() && all(self == other).item<bool>();
}

}  // namespace tenon
