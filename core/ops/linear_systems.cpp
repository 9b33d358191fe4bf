// Linear systems, inverses, and Cholesky's factor.
#include "ops/conversion_advice.hpp"
#include "ops/lapack_ops.hpp"

namespace tenon {
namespace {

constexpr std::string_view kSingular = "is singular";

/// -outer @ middle @ outer
Tensor negated_between(const Tensor& outer, const Tensor& middle) {
  return -matmul(matmul(outer, middle), outer);
}

void run_inverse(const Call& call) {
  const WithoutLayers one_step(kAutogradLayer | kAutocastLayer);
  const Tensor& a = call.in(0);
  require_finite("inv", a);
  const Tensor identity = eye(a.size(-1), a.options()).expand(a.sizes());
  Results solved = call_for_all(solve_op, {a, identity}, {});
  require_no_fault("inv", solved[1], kSingular);
  call.out() = std::move(solved[0]);
}

// Unlike those of solve, its derivatives are products, which every device has.
const Op inverse_op({
    .signature = "inverse(a) -> out",
    .doc = "The inverse of each square matrix.",
    .family = Family::matrix,
    .dtypes = dtypes::floating,
    .run = run_inverse,
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) {
                        return negated_between(transposed_matrices(at.result()), v);
                      },
                      [](const Point& at, const Tensor& v) {
                        return negated_between(at.result(), v);
                      }}}},
});

Tensor lower_with_half_diagonal(const Tensor& x) { return (tril(x) + tril(x, -1)) / 2; }

/// t^-1 @ (x + x^T) / 2 @ t^-T
Tensor between_inverses(const Tensor& t, bool upper, const Tensor& x) {
  const Tensor symmetric = (x + transposed_matrices(x)) / 2;
  const Tensor half_way = call(solve_triangular_op, {t, symmetric}, {upper, false});
  return solved_from_right(transposed_matrices(t), half_way, !upper);
}

void run_cholesky(const Call& call) {
  Results found = call_for_all(cholesky_op, call.inputs, {});
  call.out(0) = std::move(found[0]);
  call.out(1) = std::move(found[1]);
}

// As in PyTorch, these are the derivatives among symmetric matrices, and not by the one triangle
// that a kernel reads.
const Op cholesky_factor_op({
    .signature = "cholesky_factor(a) -> l, info: int32",
    .doc = "The results of cholesky, as a function of a symmetric matrix.",
    .family = Family::matrix,
    .dtypes = dtypes::floating,
    .run = run_cholesky,
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) {
                        const Tensor u = transposed_matrices(at.result());
                        return between_inverses(u, true, lower_with_half_diagonal(matmul(u, v)));
                      },
                      [](const Point& at, const Tensor& v) {
                        const Tensor& l = at.result();
                        return matmul(l, lower_with_half_diagonal(between_inverses(l, false, v)));
                      }}}},
});

/// The matrices of a x = b, widened and with their batches broadcast.
std::pair<Tensor, Tensor> system_of(std::string_view op, const Widened& wide, const Tensor& a,
                                    const Tensor& b, bool left, Triangle read) {
  if (b.dtype() != a.dtype() && !(is_on(kAutocastLayer) && widened(b.dtype()) == wide.dtype())) {
    fail<TypeError>("{}: A is {} and B is {}; convert one with {}", op, a.dtype(), b.dtype(),
                    converter_for({a.dtype(), b.dtype()}));
  }
  if (b.dim() < 2 || b.size(left ? -2 : -1) != a.size(-1)) {
    fail("{}: A of the shape {} and B of the shape {} do not fit {} = B", op, a.sizes(), b.sizes(),
         left ? "A X" : "X A");
  }
  const Dims batch =
      broadcast_shapes(op, a.sizes().slice(0, a.dim() - 2), b.sizes().slice(0, b.dim() - 2));
  const auto prepared = [&](const Tensor& given, Triangle triangle, std::string_view name) {
    Tensor x = wide(given);
    require_finite(op, x, triangle, name);
    x = left ? x : transposed_matrices(x);
    Dims shape = batch;
    shape.append({x.size(-2), x.size(-1)});
    return x.sizes() == shape ? x : x.expand(shape);
  };
  return {prepared(a, read, "the input"), prepared(b, Triangle::both, "the right-hand side")};
}

Tensor transposed_if(bool condition, const Tensor& x) {
  return condition ? transposed_matrices(x).contiguous() : x;
}

}  // namespace

/// The inverse of each square matrix. One that is singular or not finite is a LinAlgError.
/// @op method out
Tensor inverse(const Tensor& self) {
  const Widened wide = checked_squares("inv", self);
  return wide.narrowed(call(inverse_op, {wide(self)}));
}

/// The same as inverse.
/// @op functional out
Tensor linalg_inv(const Tensor& self) { return inverse(self); }

// NOLINTBEGIN(readability-identifier-naming): Python's keywords are PyTorch's

/// X with A X = B, or without `left` X A = B. Batches broadcast. B is vectors if it has one
/// dimension, or A's shape without the last. A singular matrix is a LinAlgError, and so is a value
/// that is not finite.
/// @op functional out
Tensor linalg_solve(const Tensor& A, const Tensor& B, bool left /*= true*/) {
  const Widened wide = checked_squares("solve", A);
  const bool of_vectors = B.dim() == 1 || B.sizes() == A.sizes().slice(0, A.dim() - 1);
  if (of_vectors && !left) {
    fail("solve: with left=False, B must be matrices, not the shape {}", B.sizes());
  }
  const auto [a, b] =
      system_of("solve", wide, A, of_vectors ? B.unsqueeze(-1) : B, left, Triangle::both);
  const Results solved = call_for_all(solve_op, {a, b}, {});
  require_no_fault("solve", solved[1], kSingular);
  return wide.narrowed(of_vectors ? solved[0].squeeze(-1) : transposed_if(!left, solved[0]));
}

/// As linalg_solve, for matrices B, reading only the upper or the lower triangle of each matrix.
/// With `unitriangular`, its diagonal counts as ones.
/// @op functional out
Tensor linalg_solve_triangular(const Tensor& self, const Tensor& B, bool upper,
                               bool left /*= true*/, bool unitriangular /*= false*/) {
  const Widened wide = checked_squares("solve_triangular", self);
  const auto [a, b] =
      system_of("solve_triangular", wide, self, B, left, triangle_of(upper, unitriangular));
  if (!unitriangular) {
    const WithoutLayers below_all;
    const Tensor has_zero = (self.diagonal(0, -2, -1) == 0).any(-1, true).unsqueeze(-1);
    require_no_fault("solve_triangular", has_zero, "is singular: its diagonal holds a zero");
  }
  const Tensor x = call(solve_triangular_op, {a, b}, {upper == left, unitriangular});
  return wide.narrowed(transposed_if(!left, x));
}

// NOLINTEND(readability-identifier-naming)

/// As linalg_cholesky, with an int32 for each matrix in place of the error: 0, or the order of the
/// first leading minor that is not positive definite. Such a matrix's factor holds anything.
/// @op functional out returns=L,info
std::tuple<Tensor, Tensor> linalg_cholesky_ex(const Tensor& self, bool upper /*= false*/,
                                              bool check_errors /*= false*/) {
  const Widened wide = checked_squares("cholesky", self);
  const Tensor a = wide(upper ? transposed_matrices(self) : self);
  if (check_errors) {
    require_finite("cholesky", a, Triangle::lower);
  }
  const Results found = call_for_all(cholesky_factor_op, {a}, {});
  if (check_errors) {
    require_no_fault("cholesky", found[1],
                     "is not positive definite: its leading minor of order {} is not");
  }
  return {wide.narrowed(transposed_if(upper, found[0])), found[1].squeeze({-2, -1})};
}

/// The lower triangular L with L L^T = self, for each symmetric matrix, of which it reads the lower
/// triangle. With `upper`, it reads the upper one and gives L^T. A matrix that is not positive
/// definite or not finite is a LinAlgError.
/// @op functional out
Tensor linalg_cholesky(const Tensor& self, bool upper /*= false*/) {
  return std::get<0>(linalg_cholesky_ex(self, upper, true));
}

}  // namespace tenon
