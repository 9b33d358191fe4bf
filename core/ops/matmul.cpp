// Matrix products.
#include "dispatch/job.hpp"
#include "ops/conversion_advice.hpp"
#include "ops/forms.hpp"

namespace tenon {
namespace {

[[noreturn]] void throw_inner_sizes(std::string_view op, const Tensor& a, const Tensor& b) {
  fail("{}: cannot multiply {} by {}: the inner sizes {} and {} differ", op, a.sizes(), b.sizes(),
       a.sizes().back(), b.sizes()[std::max<int64_t>(b.dim() - 2, 0)]);
}

void product_shape(const Call& call, Inferred& result) {
  const Tensor& a = call.in(0);
  const Tensor& b = call.in(1);
  const int64_t rank = a.dim();
  if (rank < 2 || b.dim() != rank || a.sizes().slice(0, rank - 2) != b.sizes().slice(0, rank - 2)) {
    fail("{}: {} and {} are not matrices with the same batch sizes", call.op.name, a.sizes(),
         b.sizes());
  }
  if (a.sizes()[rank - 1] != b.sizes()[rank - 2]) {
    throw_inner_sizes("matmul", a, b);
  }
  result.shapes[0] = a.sizes();
  result.shapes[0].back() = b.sizes().back();
}

Tensor flipped(const Tensor& matrices) { return matrices.transpose(-1, -2); }

constexpr Derivative kByLeft{
    .reads = reads::in1,
    .vjp =
        [](const Point& at, const Tensor& v) {
          const auto [grad, b] = with_examples_along(at, v.dim() - 1, v, at.in(1));
          return matmul(grad, flipped(b));
        },
    .jvp = [](const Point& at, const Tensor& v) { return matmul(v, at.in(1)); },
};

constexpr Derivative kByRight{
    .reads = reads::in0,
    .vjp =
        [](const Point& at, const Tensor& v) {
          const auto [a, grad] = with_examples_along(at, v.dim() - 2, at.in(0), v);
          return matmul(flipped(a), grad);
        },
    .jvp = [](const Point& at, const Tensor& v) { return matmul(at.in(0), v); },
};

const Op matmul_op({
    .signature = "matmul(a, b) -> out",
    .id = 39,
    .doc = "[..., m, k] times [..., k, n] gives [..., m, n], summed in any order. All three have "
           "the same rank and the same batch sizes: a broadcast batch arrives as stride 0.",
    .family = Family::matrix,
    .dtypes = dtypes::number,
    .accuracy = Accuracy::accumulated,
    .autocast = AutocastClass::lower,
    .shape = product_shape,
    .derivatives = {kByLeft, kByRight},
    .samples = "[3,4] [4,5]\n"
               "[1,7] [7,1]\n"
               "[2,5,3] [2,3,4]\n"
               "[2,3,4,2] [2,3,2,3]\n"
               "[33,65] [65,17]\n"
               "[2,0] [0,3]\n"
               "[0,4] [4,3]",
});

const Op matmul_bias_op({
    .signature = "matmul_bias(a, b, bias) -> out",
    .id = 74,
    .doc = "[m, k] times [k, n], plus a bias [n] on every row, rounded once.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::accumulated,
    .autocast = AutocastClass::lower,
    .shape =
        [](const Call& call, Inferred& result) {
          product_shape(call, result);
          if (call.in(0).dim() != 2 || call.in(2).sizes() != IntArrayRef(result.shapes[0][1])) {
            fail("linear: a bias of the shape {} does not fit a result of the shape {}",
                 call.in(2).sizes(), result.shapes[0]);
          }
        },
    .when_empty = [](const Call& call) { copy_into(call.out(), call.in(2)); },
    .decompose = [](const Call& call) -> Results {
      return matmul(call.in(0), call.in(1)).add_(call.in(2));
    },
    .derivatives = {kByLeft, kByRight, kIdentity},
    .samples = "[3,4] [4,5] [5]\n[33,65] [65,17] [17]\n[2,0] [0,3] [3]",
});

const Op int8_matmul_op({
    .signature = "int8_matmul(a, b) -> out: int32",
    .id = 106,
    .doc = "matmul, with every product and sum in int32. Nothing saturates, and a sum wraps.",
    .family = Family::matrix,
    .dtypes = set_of(kInt8),
    .shape = product_shape,
    .decompose = [](const Call& call) -> Results {
      return matmul(converted(call.in(0), kInt32), converted(call.in(1), kInt32));
    },
    .samples = "[3,4] [4,5]\n"
               "[1,7] [7,1]\n"
               "[2,5,3] [2,3,4]\n"
               "[33,65] [65,17]\n"
               "[5,1301] [1301,3]\n"
               "[2,0] [0,3]",
});

void expect_dims(std::string_view op, int64_t rank, const Tensor& a, const Tensor& b) {
  if (a.dim() != rank || b.dim() != rank) {
    fail("{}: expected {} dimensions in both, not the shapes {} and {}. Use matmul().", op, rank,
         a.sizes(), b.sizes());
  }
}

/// All but the last dimension as one.
Tensor as_rows(const Tensor& x) {
  return x.dim() == 2 ? x : x.reshape({product(x.sizes().slice(0, x.dim() - 1)), x.sizes().back()});
}

Tensor with_batch(const Tensor& matrices, Dims batch) {
  batch.append(matrices.sizes().slice(matrices.dim() - 2));
  return batch == matrices.sizes() ? matrices : matrices.expand(batch);
}

/// A factor as tensors of `dtype` take it.
Scalar factor_for(DType dtype, Scalar factor) {
  if (is_continuous(dtype)) {
    return factor.is_complex() && !is_complex(dtype) ? Scalar(factor.to<double>()) : factor;
  }
  return dtype == kBool ? Scalar(factor.to<bool>()) : Scalar(factor.to<int64_t>());
}

/// beta * self + alpha * product, rounded to `wide`'s dtype. If beta is 0, self's values are
/// unused.
Tensor plus_product(std::string_view op, const Widened& wide, const Tensor& self, Tensor product,
                    Scalar beta, Scalar alpha, Out out) {
  if (broadcast_shapes(op, self.sizes(), product.sizes()) != product.sizes()) {
    fail("{}: cannot add {} to a product of the shape {}", op, self.sizes(), product.sizes());
  }
  const auto scaled = [&](const Tensor& x, Scalar factor) {
    return equals(factor, 1) ? x : x * factor_for(wide.dtype(), factor);
  };
  product = scaled(product, alpha);
  if (!equals(factor_for(wide.dtype(), beta), 0)) {
    product = product + scaled(wide(self), beta);
  } else if (self.requires_grad()) {
    product = where(zeros({}, self.options().dtype(kBool)), wide(self), product);
  }
  return deliver(op, wide.narrowed(product), out);
}

Widened one_dtype(std::string_view op, const Tensor& self, const Tensor& a, const Tensor& b) {
  if (self.dtype() != a.dtype() || a.dtype() != b.dtype()) {
    fail<TypeError>("{}: expected one dtype, not {}, {} and {}; convert with {}", op, self.dtype(),
                    a.dtype(), b.dtype(), converter_for({self.dtype(), a.dtype(), b.dtype()}));
  }
  return Widened(self.dtype());
}

}  // namespace

/// The product of two matrices.
/// @op method out sparse
Tensor mm(const Tensor& self, const Tensor& mat2, Out out) {
  expect_dims("mm", 2, self, mat2);
  if (any_sparse(self, mat2)) [[unlikely]] {
    return sparse_product("mm", self, mat2, out);
  }
  return call(matmul_op, {self, mat2}, {}, out);
}

/// The product of two int8 matrices, in int32. It is exact for up to 131,071 terms, and then wraps.
/// @op out
Tensor _int_mm(const Tensor& self, const Tensor& mat2, Out out) {
  if (self.dim() != 2 || mat2.dim() != 2) {
    fail("_int_mm: expected two matrices, not the shapes {} and {}", self.sizes(), mat2.sizes());
  }
  return call(int8_matmul_op, {self, mat2}, {}, out);
}

/// The products of two batches of matrices.
/// @op method out
Tensor bmm(const Tensor& self, const Tensor& mat2, Out out) {
  expect_dims("bmm", 3, self, mat2);
  return call(matmul_op, {self, mat2}, {}, out);
}

/// The product of vectors, matrices or batches that broadcast, by NumPy's rules.
/// @op method out accuracy=accumulated autocast=lower sparse
/// @sample [4] [4]
/// @sample [3,4] [4]
/// @sample [4] [2,4,3]
/// @sample [2,3,4] [4,5]
/// @sample [2,1,3,4] [3,4,2]
Tensor matmul(const Tensor& self, const Tensor& other, Out out) {
  if (any_sparse(self, other)) [[unlikely]] {
    return sparse_product("matmul", self, other, out);
  }
  if (self.dim() == 2 && other.dim() == 2) {
    return call(matmul_op, {self, other}, {}, out);
  }
  if (self.dim() == 0 || other.dim() == 0) {
    fail("matmul: cannot multiply {} by {}: both need a dimension", self.sizes(), other.sizes());
  }
  const Tensor a = kept_from(out, self.dim() == 1 ? self.unsqueeze(0) : self);
  const Tensor b = kept_from(out, other.dim() == 1 ? other.unsqueeze(1) : other);
  if (a.size(-1) != b.size(-2)) {
    throw_inner_sizes("matmul", self, other);
  }
  const Dims batch =
      broadcast_shapes("matmul", a.sizes().slice(0, a.dim() - 2), b.sizes().slice(0, b.dim() - 2));
  Dims shape = batch;
  shape.append(self.dim() == 1 ? IntArrayRef() : a.sizes().slice(a.dim() - 2, 1));
  shape.append(other.dim() == 1 ? IntArrayRef() : b.sizes().slice(b.dim() - 1));
  // With one matrix on the right, a batch is one tall product, whose gradient needs no sum.
  Tensor result = b.dim() == 2 ? call(matmul_op, {as_rows(a), b})
                               : call(matmul_op, {with_batch(a, batch), with_batch(b, batch)});
  return deliver("matmul", in_shape(std::move(result), shape), out);
}

/// A matrix times a vector.
/// @op method out accuracy=accumulated autocast=lower sparse
/// @sample [3,4] [4]
Tensor mv(const Tensor& self, const Tensor& vec, Out out) {
  if (self.dim() != 2 || vec.dim() != 1) {
    fail("mv: expected a matrix and a vector, not the shapes {} and {}", self.sizes(), vec.sizes());
  }
  return matmul(self, vec, out);
}

/// beta * self + alpha * mm(mat1, mat2). If beta is 0, not even a NaN in `self` counts.
/// @op method in_place out accuracy=accumulated autocast=lower sparse
/// @sample [3,5] [3,4] [4,5] beta=2 alpha=3
/// @sample [5] [3,4] [4,5]
/// @sample [3,1] [3,4] [4,5] beta=0
/// @sample [2,3] [2,0] [0,3] beta=2
Tensor addmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, Scalar beta /*= 1*/,
             Scalar alpha /*= 1*/, Out out) {
  expect_dims("addmm", 2, mat1, mat2);
  const Widened wide = one_dtype("addmm", self, mat1, mat2);
  if (self.is_floating_point() && self.sizes() == mat2.sizes().slice(1) && beta.to<double>() == 1 &&
      alpha.to<double>() == 1 && !any_sparse(mat1, mat2)) {
    return call(matmul_bias_op, {mat1, mat2, self}, {}, out);
  }
  const Tensor product = mm(wide(kept_from(out, mat1)), wide(kept_from(out, mat2)));
  return plus_product("addmm", wide, self, product, beta, alpha, out);
}

/// beta * self + alpha * mv(mat, vec), as in addmm.
/// @op method in_place out accuracy=accumulated autocast=lower sparse
/// @sample [3] [3,4] [4] beta=2 alpha=3
Tensor addmv(const Tensor& self, const Tensor& mat, const Tensor& vec, Scalar beta /*= 1*/,
             Scalar alpha /*= 1*/, Out out) {
  const Widened wide = one_dtype("addmv", self, mat, vec);
  const Tensor product = mv(wide(kept_from(out, mat)), wide(kept_from(out, vec)));
  return plus_product("addmv", wide, self, product, beta, alpha, out);
}

/// beta * self + alpha * outer(vec1, vec2), as in addmm, but with type promotion.
/// @op method in_place out accuracy=accumulated autocast=lower
/// @sample [3,4] [3] [4] beta=2 alpha=3
Tensor addr(const Tensor& self, const Tensor& vec1, const Tensor& vec2, Scalar beta /*= 1*/,
            Scalar alpha /*= 1*/, Out out) {
  expect_dims("addr", 1, vec1, vec2);
  const Widened wide({self, vec1, vec2});
  const Tensor product = outer(wide(kept_from(out, vec1)), wide(kept_from(out, vec2)));
  return plus_product("addr", wide, self, product, beta, alpha, out);
}

/// beta * self + alpha * bmm(batch1, batch2), as in addmm.
/// @op method in_place out accuracy=accumulated autocast=lower
/// @sample [2,3,5] [2,3,4] [2,4,5] beta=2 alpha=3
/// @sample [5] [2,3,4] [2,4,5] beta=0
Tensor baddbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, Scalar beta /*= 1*/,
               Scalar alpha /*= 1*/, Out out) {
  expect_dims("baddbmm", 3, batch1, batch2);
  const Widened wide = one_dtype("baddbmm", self, batch1, batch2);
  const Tensor product = bmm(wide(kept_from(out, batch1)), wide(kept_from(out, batch2)));
  return plus_product("baddbmm", wide, self, product, beta, alpha, out);
}

/// beta * self + alpha * bmm(batch1, batch2).sum(0), as in addmm.
/// @op method in_place out accuracy=accumulated autocast=lower
/// @sample [3,5] [2,3,4] [2,4,5] beta=2 alpha=3
Tensor addbmm(const Tensor& self, const Tensor& batch1, const Tensor& batch2, Scalar beta /*= 1*/,
              Scalar alpha /*= 1*/, Out out) {
  if (batch1.dim() != 3 || batch2.dim() != 3 || batch1.size(0) != batch2.size(0) ||
      batch1.size(2) != batch2.size(1)) {
    fail("addbmm: expected the shapes [b, m, k] and [b, k, n], not {} and {}", batch1.sizes(),
         batch2.sizes());
  }
  const Widened wide = one_dtype("addbmm", self, batch1, batch2);
  const Tensor product = mm(wide(kept_from(out, batch1)).transpose(0, 1).flatten(1),
                            wide(kept_from(out, batch2)).flatten(0, 1));
  return plus_product("addbmm", wide, self, product, beta, alpha, out);
}

/// input times the transposed weight, plus the bias.
/// @op out accuracy=accumulated autocast=lower
/// @sample [2,3,4] [5,4] [5]
/// @sample [3,4] [2,4] -
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias /*= {}*/, Out out) {
  if (input.dim() == 0 || weight.dim() == 0 || weight.dim() > 2 ||
      input.sizes().back() != weight.sizes().back()) {
    fail("linear: an input of the shape {} does not fit a weight of the shape {}", input.sizes(),
         weight.sizes());
  }
  if (!bias.defined()) {
    return matmul(input, weight.t(), out);
  }
  const Tensor x = kept_from(out, input);
  const Tensor transposed = kept_from(out, weight.t());
  if (weight.dim() == 1 || bias.sizes() != weight.sizes().slice(0, 1) ||
      !input.is_floating_point()) {
    return add(matmul(x, transposed), bias, 1, out);
  }
  const Dims shape = Dims(input.sizes()).with(input.dim() - 1, weight.sizes()[0]);
  return deliver("linear", in_shape(call(matmul_bias_op, {as_rows(x), transposed, bias}), shape),
                 out);
}

}  // namespace tenon
