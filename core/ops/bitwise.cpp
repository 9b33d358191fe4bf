// Elementwise operations on bits.
#include "ops/define.hpp"

namespace tenon {
namespace {

const Op bitwise_and_op({
    .signature = "bitwise_and(a, b) -> out",
    .id = 16,
    .doc = "a & b.",
    .family = Family::elementwise,
    .dtypes = dtypes::bits,
    .samples = "* *",
});

const Op bitwise_or_op({
    .signature = "bitwise_or(a, b) -> out",
    .id = 17,
    .doc = "a | b.",
    .family = Family::elementwise,
    .dtypes = dtypes::bits,
    .samples = "* *",
});

const Op bitwise_xor_op({
    .signature = "bitwise_xor(a, b) -> out",
    .id = 18,
    .doc = "a ^ b.",
    .family = Family::elementwise,
    .dtypes = dtypes::bits,
    .samples = "* *",
});

const Op shift_left_op({
    .signature = "shift_left(a, b) -> out",
    .id = 19,
    .doc = "a << b. A b that is negative, or T's width or more, gives 0.",
    .family = Family::elementwise,
    .dtypes = dtypes::integer,
    .samples = "* *:small\n* *",
});

const Op shift_right_op({
    .signature = "shift_right(a, b) -> out",
    .id = 20,
    .doc = "a >> b, keeping the sign. A b that is negative, or T's width or more, gives 0, or -1 "
           "for a negative a.",
    .family = Family::elementwise,
    .dtypes = dtypes::integer,
    .samples = "* *:small\n* *",
});

}  // namespace

/// @op method in_place out
Tensor bitwise_and(const Operand& self, const Operand& other, Out out) {
  return call(bitwise_and_op, {self, other}, {}, out);
}

/// @op method in_place out
Tensor bitwise_or(const Operand& self, const Operand& other, Out out) {
  return call(bitwise_or_op, {self, other}, {}, out);
}

/// @op method in_place out
Tensor bitwise_xor(const Operand& self, const Operand& other, Out out) {
  return call(bitwise_xor_op, {self, other}, {}, out);
}

/// @op method in_place out
Tensor bitwise_left_shift(const Operand& self, const Operand& other, Out out) {
  return call(shift_left_op, {self, other}, {}, out);
}

/// @op method in_place out
Tensor bitwise_right_shift(const Operand& self, const Operand& other, Out out) {
  return call(shift_right_op, {self, other}, {}, out);
}

/// @op method in_place out family=elementwise
/// @sample *
Tensor bitwise_not(const Tensor& self, Out out) {
  if (self.is_floating_point()) {
    fail<TypeError>("bitwise_not does not take {}", self.dtype());
  }
  return bitwise_xor(self, self.dtype() == kBool ? Scalar(true) : Scalar(-1), out);
}

}  // namespace tenon
