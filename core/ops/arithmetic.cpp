// Elementwise arithmetic on two operands.
#include "ops/formula.hpp"

namespace tenon {
namespace {

/// Both operands of a call, in the dtype that its derivative is worked out in. A number is not
/// rounded to 16 bits on the way.
std::pair<Tensor, Tensor> wide_operands(const Point& at, const Tensor& v) {
  const auto wide = [&](const Tensor& x) {
    const DType dtype = widened(v.dtype());
    return is_number(x) ? full({}, rounded_to(number_value(x), dtype), v.options().dtype(dtype))
                        : x.to(dtype);
  };
  return {wide(at.in(0)), wide(at.in(1))};
}

const Op add_op({
    .signature = "add(a, b) -> out",
    .id = 5,
    .doc = "a + b. For bool, a or b.",
    .family = Family::elementwise,
    .accuracy = Accuracy::rounded,
    .derivatives = {kIdentity, kIdentity},
    .samples = "* *",
});

const Op sub_op({
    .signature = "sub(a, b) -> out",
    .id = 6,
    .doc = "a - b.",
    .family = Family::elementwise,
    .dtypes = dtypes::number,
    .accuracy = Accuracy::rounded,
    .derivatives = {{kIdentity, {.vjp = [](const Point&, const Tensor& v) { return -v; }}}},
    .samples = "* *",
});

const Op mul_op({
    .signature = "mul(a, b) -> out",
    .id = 7,
    .doc = "a * b. For bool, a and b.",
    .family = Family::elementwise,
    .accuracy = Accuracy::rounded,
    .derivatives = {{
        {reads::in1, [](const Point& at, const Tensor& v) { return v * at.in(1); }},
        {reads::in0, [](const Point& at, const Tensor& v) { return v * at.in(0); }},
    }},
    .samples = "* *",
});

const Op div_op({
    .signature = "div(a, b) -> out",
    .id = 8,
    .doc = "a / b. Integers round toward zero, the lowest divided by -1 is the lowest, and a "
           "division by zero is TENON_DIVISION_BY_ZERO.",
    .family = Family::elementwise,
    .dtypes = dtypes::number,
    .accuracy = Accuracy::rounded,
    .derivatives = {{
        {reads::in1, [](const Point& at, const Tensor& v) { return v / at.in(1); }},
        {reads::in0 | reads::in1,
         [](const Point& at, const Tensor& v) { return -v * (at.in(0) / at.in(1) / at.in(1)); }},
    }},
    .samples = "* *:nonzero",
});

const Op fmod_op({
    .signature = "fmod(a, b) -> out",
    .id = 9,
    .doc = "The exact remainder of a / b rounded toward zero, which has a's sign. For integers, "
           "b = -1 gives 0 and b = 0 is TENON_DIVISION_BY_ZERO.",
    .family = Family::elementwise,
    .dtypes = dtypes::number,
    .derivatives = {{
        kIdentity,
        {reads::in0 | reads::in1,
         [](const Point& at, const Tensor& v) {
           // The quotient that the remainder belongs to: a / b itself may round up past it.
           const Widened wide(v.dtype());
           const auto [a, b] = both_as("fmod", v.dtype(), at.in(0), at.in(1));
           return -v * round((wide(a) - fmod(a, b)) / b);
         }},
    }},
    .samples = "* *:nonzero",
});

Tensor power_by_base(const Point& at, const Tensor& v) {
  const DType dtype = widened(v.dtype());
  // An exponent that is a number stays one, so that a compiler can multiply the power out.
  if (is_number(at.in(1)) && is_floating_point(dtype)) {
    if (const auto b = rounded_to(number_value(at.in(1)), dtype).to<double>(); b != 0) {
      const Tensor a = at.in(0).to(dtype);
      return v * (b * (b == 2 ? a : pow(a, b - 1)));
    }
  }
  const auto [a, b] = wide_operands(at, v);
  return v * where(b == 0, 0, b * pow(a, b - 1));
}

const Op pow_op({
    .signature = "pow(a, b) -> out",
    .id = 10,
    .doc =
        "a to the power b. For integers, a negative b gives 1 if a is 1, 1 or -1 if a is -1, and "
        "otherwise 0.",
    .family = Family::elementwise,
    .dtypes = dtypes::number,
    .accuracy = Accuracy::approximated,
    .autocast = AutocastClass::float32,
    .derivatives = {{
        {reads::in0 | reads::in1, power_by_base},
        {reads::in0 | reads::in1 | reads::result,
         [](const Point& at, const Tensor& v) {
           const auto [a, b] = wide_operands(at, v);
           return v * where((a == 0) & (real(b) >= 0), 0, at.result().to(a.dtype()) * log(a));
         }},
    }},
    .samples = "*:positive *:small\n*:positive *:unit",
});

Tensor over_squared_radius(const Point& at, const Tensor& v, size_t numerator) {
  const auto [a, b] = wide_operands(at, v);
  const Tensor squared = a * a + b * b;
  return v * where(squared == 0, 0, (numerator == 0 ? a : b) / squared);
}

const Op atan2_op({
    .signature = "atan2(a, b) -> out",
    .id = 11,
    .doc = "The angle of the point (b, a), from -pi to pi.",
    .family = Family::elementwise,
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::approximated,
    .derivatives = {{
        {reads::in0 | reads::in1,
         [](const Point& at, const Tensor& v) { return over_squared_radius(at, v, 1); }},
        {reads::in0 | reads::in1,
         [](const Point& at, const Tensor& v) { return over_squared_radius(at, -v, 0); }},
    }},
    .samples = "*:nonzero *:nonzero",
});

bool is_one(Scalar value) { return equals(value, 1); }

Tensor scaled(std::string_view op, const Tensor& operand, Scalar factor, DType dtype) {
  if (factor.is_complex()) {
    if (!is_complex(dtype)) {
      fail<TypeError>("{}: the operands are {}, so the factor cannot be complex", op, dtype);
    }
  } else if (factor.is_floating_point() && !is_continuous(dtype)) {
    fail<TypeError>("{}: the operands are {}, so the factor cannot be a float", op, dtype);
  }
  if (!is_number(operand)) {
    return operand * (dtype == kBool ? Scalar(factor.to<bool>()) : factor);
  }
  const Scalar value = number_value(operand);
  if (is_complex(dtype)) {
    return make_number(Scalar(value.real() * factor.real() - value.imag() * factor.imag(),
                              value.real() * factor.imag() + value.imag() * factor.real()));
  }
  return make_number(is_floating_point(dtype)
                         ? Scalar(value.to<double>() * factor.to<double>())
                         : rounded_to(value.to<uint64_t>() * factor.to<uint64_t>(), dtype));
}

/// `op` on self and alpha * other.
Tensor with_alpha(const Op& op, const Tensor& self, const Tensor& other, Scalar alpha, Out out) {
  const Widened wide({self, other});
  if (!is_half(wide.dtype())) {
    const Tensor term = scaled(op.name, wide(other), alpha, wide.dtype());
    return call(op, {self, term}, {}, out);
  }
  const Tensor result = call(op, {wide(self), scaled(op.name, wide(other), alpha, wide.dtype())});
  return deliver(op.name, wide.narrowed(result), out);
}

}  // namespace

/// self + alpha * other
/// @op method in_place out family=elementwise accuracy=normwise sparse
/// @sample * * alpha=3
Tensor add(const Operand& self, const Operand& other, Scalar alpha /*= 1*/, Out out) {
  if (any_sparse(*self, *other)) [[unlikely]] {
    return sparse_combined("add", add, *self, *other, alpha, out);
  }
  return is_one(alpha) ? call(add_op, {self, other}, {}, out)
                       : with_alpha(add_op, *self, *other, alpha, out);
}

/// self - alpha * other
/// @op method in_place out family=elementwise accuracy=normwise alias=subtract sparse
/// @sample * * alpha=3
Tensor sub(const Operand& self, const Operand& other, Scalar alpha /*= 1*/, Out out) {
  if (any_sparse(*self, *other)) [[unlikely]] {
    return sparse_combined("sub", sub, *self, *other, alpha, out);
  }
  return is_one(alpha) ? call(sub_op, {self, other}, {}, out)
                       : with_alpha(sub_op, *self, *other, alpha, out);
}

/// other - alpha * self
/// @op
Tensor rsub(const Tensor& self, const Operand& other, Scalar alpha /*= 1*/) {
  return sub(other, self, alpha);
}

/// @op method in_place out alias=multiply sparse
Tensor mul(const Operand& self, const Operand& other, Out out) {
  if (any_sparse(*self, *other)) [[unlikely]] {
    return sparse_multiplied(*self, *other, out);
  }
  return call(mul_op, {self, other}, {}, out);
}

/// True division: integers give the default float.
/// @op method in_place out family=elementwise accuracy=approximated alias=divide,true_divide sparse
/// @sample * *:nonzero
Tensor div(const Operand& self, const Operand& other, Out out) {
  if (any_sparse(*self, *other)) [[unlikely]] {
    return sparse_divided("div", *self, *other, {}, out);
  }
  if (is_continuous(self->dtype()) || is_continuous(other->dtype())) {
    return call(div_op, {self, other}, {}, out);
  }
  const Tensor real = is_number(*self) ? make_number(number_value(*self).to<double>())
                                       : self->to(get_default_dtype());
  return call(div_op, {real, other}, {}, out);
}

/// The remainder that has the sign of `self`.
/// @op method in_place out
Tensor fmod(const Operand& self, const Operand& other, Out out) {
  return call(fmod_op, {self, other}, {}, out);
}

/// @op method in_place out
Tensor pow(const Operand& self, const Operand& exponent, Out out) {
  if (is_number(*exponent) && !is_continuous(result_type({self, exponent})) &&
      number_value(*exponent).to<int64_t>() < 0) {
    fail("pow: an integer to a negative power is no integer. Convert it to a float first.");
  }
  return call(pow_op, {self, exponent}, {}, out);
}

/// @op method in_place out alias=arctan2
Tensor atan2(const Tensor& self, const Tensor& other, Out out) {
  return call(atan2_op, {self, other}, {}, out);
}

/// @op method in_place out family=elementwise accuracy=rounded
/// @sample *
Tensor square(const Tensor& self, Out out) {
  return mul(self, self.dtype() == kBool ? self.to(kInt64) : self, out);
}

/// @op method in_place out family=elementwise accuracy=approximated autocast=float32
/// @sample *:nonzero
Tensor reciprocal(const Tensor& self, Out out) { return div(1, self, out); }

/// self + value * tensor1 * tensor2
/// @op method in_place out family=elementwise accuracy=normwise
/// @sample * * * value=2
Tensor addcmul(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
               Scalar value /*= 1*/) {
  const Widened wide({self, tensor1, tensor2});
  return wide.narrowed(add(wide(self), wide(tensor1) * wide(tensor2), value));
}

/// self + value * tensor1 / tensor2
/// @op method in_place out family=elementwise accuracy=normwise
/// @sample * * *:nonzero value=0.5
Tensor addcdiv(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
               Scalar value /*= 1*/) {
  const Widened wide({self, tensor1, tensor2});
  if (!is_continuous(wide.dtype())) {
    fail<TypeError>("addcdiv does not take {}", wide.dtype());
  }
  return wide.narrowed(add(wide(self), wide(tensor1) / wide(tensor2), value));
}

/// self + weight * (end - self)
/// @op method in_place out family=elementwise accuracy=normwise
/// @sample * * *:unit
Tensor lerp(const Tensor& self, const Tensor& end, const Operand& weight) {
  const Widened wide({self, end, weight});
  if (!is_continuous(self.dtype())) {
    fail<TypeError>("lerp does not take {}", self.dtype());
  }
  const Tensor from = wide(self);
  const Tensor until = wide(end);
  const Tensor share = as_tensor(*weight, from);
  // Measured from the nearer end, so that a weight of 1 gives `end` exactly.
  const Tensor near_start = abs(share) < 0.5;
  return wide.narrowed(where(near_start, from, until) +
                       where(near_start, share, share - 1) * (until - from));
}

/// The dtype in which an elementwise op takes these two.
/// @op sparse
DType result_type(const Operand& tensor1, const Operand& tensor2) {
  return detail::result_type({tensor1, tensor2});
}

}  // namespace tenon
