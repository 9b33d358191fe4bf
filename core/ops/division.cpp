// Division with a whole quotient, and what is built on its remainder.
#include "ops/formula.hpp"

namespace tenon {
namespace {

/// Whether the remainder of a division by b that rounded toward zero shows that it rounded up.
Tensor rounded_up(const Tensor& rest, const Tensor& b) {
  return (rest != 0) & ((rest < 0) ^ (b < 0));
}

const Op floor_divide_op(binary_formula(
    "floor_divide(a, b) -> out",
    [](const Tensor& a, const Tensor& b) {
      // floor(a / b) would be wrong where the quotient rounds up to a whole number.
      const Tensor rest = fmod(a, b);
      const Tensor whole = round((a - rest) / b) - rounded_up(rest, b).to(a.dtype());
      const Tensor plain = a / b;
      return where(b == 0, plain, where(whole == 0, plain * 0, whole));
    },
    kZero, kZero));

const Op trunc_divide_op(binary_formula(
    "trunc_divide(a, b) -> out", [](const Tensor& a, const Tensor& b) { return trunc(a / b); },
    kZero, kZero));

Tensor integer_quotient(const Tensor& a, const Tensor& b) {
  static const Op& divide = *find_op(TENON_OP_DIV);
  return call(divide, {a, b});
}

}  // namespace

/// The greatest whole number that is not above self / other. For integers, a division by zero is a
/// ZeroDivisionError, and the lowest divided by -1 is the lowest.
/// @op method in_place out family=elementwise sparse
/// @sample * *:nonzero
Tensor floor_divide(const Operand& self, const Operand& other) {
  if (any_sparse(*self, *other)) [[unlikely]] {
    return sparse_divided("floor_divide", *self, *other, "floor", {});
  }
  const DType dtype = result_type({self, other});
  refuse_bool("floor_divide", dtype);
  refuse_complex("floor_divide", dtype);
  if (is_floating_point(dtype)) {
    return call(floor_divide_op, {self, other});
  }
  const auto [a, b] = both_as("floor_divide", dtype, *self, *other);
  return integer_quotient(a, b) - rounded_up(fmod(a, b), b).to(dtype);
}

/// The quotient, rounded toward zero for "trunc", down for "floor", and otherwise not at all.
/// @op method in_place out alias=divide family=elementwise sparse
/// @sample * *:nonzero rounding_mode=trunc
Tensor div(const Operand& self, const Operand& other,
           std::optional<std::string_view> rounding_mode) {
  if (any_sparse(*self, *other)) [[unlikely]] {
    return sparse_divided("div", *self, *other, rounding_mode, {});
  }
  if (!rounding_mode) {
    return div(self, other);
  }
  if (*rounding_mode == "floor") {
    return floor_divide(self, other);
  }
  if (*rounding_mode != "trunc") {
    fail("div: the rounding mode is '{}'; expected 'trunc', 'floor' or none", *rounding_mode);
  }
  const DType dtype = result_type({self, other});
  refuse_complex("div with a rounding mode", dtype);
  if (is_half(dtype) && !is_number(*other)) {
    // As in PyTorch, the quotient is rounded to 16 bits first.
    return trunc(div(self, other));
  }
  return is_floating_point(dtype) ? call(trunc_divide_op, {self, other})
                                  : integer_quotient(*self, *other);
}

/// What floor_divide leaves, which has the sign of `other`.
/// @op method in_place out family=elementwise accuracy=rounded
/// @sample * *:nonzero
Tensor remainder(const Operand& self, const Operand& other) {
  const DType dtype = result_type({self, other});
  refuse_bool("remainder", dtype);
  const auto [a, b] = both_as("remainder", dtype, *self, *other);
  const Tensor rest = fmod(a, b);
  // b is added only where it is needed, as the sum may not fit a narrowed int64 elsewhere.
  const Tensor wraps = rounded_up(rest, b);
  return is_floating_point(dtype) ? where(wraps, rest + b, rest) : rest + where(wraps, b, 0);
}

/// The greatest common divisor, which is 0 for two zeros.
/// @op method in_place out family=elementwise
/// @sample * *
Tensor gcd(const Tensor& self, const Tensor& other) {
  const DType dtype = result_type({self, other});
  if (!contains(dtypes::integer, dtype)) {
    fail<TypeError>("gcd does not take {}; it takes {}", dtype, dtype_names(dtypes::integer));
  }
  auto [a, b] = both_as("gcd", dtype, self, other);
  // Euclid's algorithm takes under 1.5 steps for each bit, and further steps change nothing.
  for (int64_t step = 0; step < 12 * element_size(dtype) + 1; ++step) {
    const Tensor done = b == 0;
    Tensor rest = fmod(a, where(done, 1, b));
    a = where(done, a, b);
    b = std::move(rest);
  }
  return abs(a);
}

/// The least common multiple, which is 0 if either is.
/// @op method in_place out family=elementwise
/// @sample * *
Tensor lcm(const Tensor& self, const Tensor& other) {
  const Tensor divisor = gcd(self, other);
  const auto [a, b] = both_as("lcm", divisor.dtype(), self, other);
  return abs(integer_quotient(a, where(divisor == 0, 1, divisor)) * b);
}

}  // namespace tenon
