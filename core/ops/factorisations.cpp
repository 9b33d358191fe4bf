// Inverses and singular values. The host computes them in float64, which counts as a fallback on
// any other device. Their derivatives are matrix products on the device.
#include <cmath>

#include "dispatch/job.hpp"
#include "ops/formula.hpp"
#include "ops/host_matrices.hpp"

namespace tenon {
namespace {

/// Runs `factorise(matrix, result, number)` on each matrix of the call's input, with room for a
/// result of `rows` and `columns`.
template <class Factorise>
void for_each_matrix(const Call& call, int64_t rows, int64_t columns, const Factorise& factorise) {
  const WithoutLayers one_step(kAutogradLayer | kAutocastLayer);
  const Tensor& input = call.in(0);
  Dims shape = input.sizes().slice(0, input.dim() - 2);
  const int64_t count = product(shape);
  shape.append({rows, columns});
  if (input.numel() == 0) {
    call.out() = empty(shape, input.options());
    return;
  }
  admit_host_op(call.op, *impl(input).device);
  const std::vector<double> matrices = input.detach().to(host_device()).to_vector<double>();
  std::vector<double> results(checked_numel(shape));
  const int64_t taken = input.numel() / count;
  for (int64_t i = 0; i < count; ++i) {
    factorise(std::span(matrices).subspan(i * taken, taken),
              std::span(results).subspan(i * rows * columns, rows * columns), i);
  }
  const Tensor on_host = tensor(results, input.options().device(host_device()));
  call.out() = in_shape(on_host.to(input.device()), shape);
}

Tensor transposed(const Tensor& x) { return x.transpose(-2, -1); }

/// -outer @ middle @ outer
Tensor negated_between(const Tensor& outer, const Tensor& middle) {
  return -matmul(matmul(outer, middle), outer);
}

void run_inverse(const Call& call) {
  const int64_t n = call.in(0).size(-1);
  for_each_matrix(call, n, n, [n](auto matrix, auto result, int64_t number) {
    std::ranges::copy(matrix, result.begin());
    if (!invert(result, n)) {
      fail<LinAlgError>("inv: matrix {} of the input is singular", number);
    }
  });
}

const Op inverse_op({
    .signature = "inverse(a) -> out",
    .doc = "The inverse of each square matrix.",
    .family = Family::matrix,
    .dtypes = dtypes::floating,
    .run = run_inverse,
    .derivatives = {{{reads::result,
                      [](const Point& at, const Tensor& v) {
                        return negated_between(transposed(at.result()), v);
                      },
                      [](const Point& at, const Tensor& v) {
                        return negated_between(at.result(), v);
                      }}}},
});

void run_svd(const Call& call) {
  const int64_t m = call.in(0).size(-2);
  const int64_t n = call.in(0).size(-1);
  for_each_matrix(call, m + 1 + n, std::min(m, n), [=](auto matrix, auto result, int64_t number) {
    if (!std::ranges::all_of(matrix, [](double x) { return std::isfinite(x); })) {
      fail<LinAlgError>("svd: matrix {} of the input holds NaN or an infinity", number);
    }
    if (!decompose_singular(matrix, m, n, result)) {
      fail<LinAlgError>("svd: the iteration does not converge for matrix {} of the input", number);
    }
  });
}

/// The parts of the svd op's result, or of its gradient.
struct Factors {
  Factors(const Tensor& stacked, const Point& at) {
    const int64_t m = at.input_shape()[at.input_shape().size() - 2];
    const Tensor wide = Widened(stacked.dtype())(stacked);
    u = wide.narrow(-2, 0, m);
    s = wide.narrow(-2, m, 1);
    v = wide.narrow(-2, m + 1, at.input_shape().back());
  }

  /// `s` is a row.
  Tensor u, s, v;
};

/// Where singular values repeat or vanish, their vectors have no derivative. That must not spoil a
/// gradient to which the vectors add nothing, so here 0 / 0 is 0.
Tensor quotient(const Tensor& a, const Tensor& b) { return a / where((a == 0) & (b == 0), 1, b); }

/// The part of `x` that is orthogonal to the columns of `basis`, over the singular values.
Tensor beyond(const Tensor& basis, const Tensor& x, const Tensor& s) {
  if (basis.size(-2) == basis.size(-1)) {
    return zeros_like(x);
  }
  return quotient(x - matmul(basis, matmul(transposed(basis), x)), s);
}

/// a[i, j] / (s[j] - s[i]) / 2 and b[i, j] / (s[j] + s[i]) / 2
std::pair<Tensor, Tensor> over_gaps_and_sums(const Tensor& a, const Tensor& b, const Tensor& s) {
  return {quotient(a, s - transposed(s)) / 2, quotient(b, s + transposed(s)) / 2};
}

Tensor svd_vjp(const Point& at, const Tensor& gradient) {
  const Factors f(at.result(), at);
  const Factors g(gradient, at);
  const auto skew = [](const Tensor& x) { return x - transposed(x); };
  const Tensor by_u = skew(matmul(transposed(f.u), g.u));
  const Tensor by_v = skew(matmul(transposed(f.v), g.v));
  const auto [together, apart] = over_gaps_and_sums(by_u + by_v, by_u - by_v, f.s);
  const Tensor left = matmul(f.u, together + apart) + f.u * g.s + beyond(f.u, g.u, f.s);
  return matmul(left, transposed(f.v)) + matmul(f.u, transposed(beyond(f.v, g.v, f.s)));
}

Tensor svd_jvp(const Point& at, const Tensor& tangent) {
  const Factors f(at.result(), at);
  const Tensor change = tangent.to(f.u.dtype());
  const Tensor along_v = matmul(change, f.v);
  const Tensor middle = matmul(transposed(f.u), along_v);
  const Tensor of_values = middle.diagonal(0, -2, -1);
  const Tensor rest = middle - diag_embed(of_values);
  const auto [together, apart] =
      over_gaps_and_sums(rest + transposed(rest), rest - transposed(rest), f.s);
  return cat({matmul(f.u, together + apart) + beyond(f.u, along_v, f.s), of_values.unsqueeze(-2),
              matmul(f.v, together - apart) + beyond(f.v, matmul(transposed(change), f.u), f.s)},
             -2);
}

// Only an op's first output has a derivative, so the three factors are one tensor.
const Op svd_op({
    .signature = "svd(a) -> out",
    .doc = "The thin SVD of each matrix: the rows of U, a row of singular values, and those of V.",
    .family = Family::matrix,
    .dtypes = dtypes::floating,
    .run = run_svd,
    .derivatives = {{{reads::result, svd_vjp, svd_jvp}}},
});

}  // namespace

/// The inverse of each square matrix. A singular one is a LinAlgError. It runs on the host.
/// @op method out
Tensor inverse(const Tensor& self) {
  require_floating("inv", self.dtype());
  if (self.dim() < 2 || self.size(-1) != self.size(-2)) {
    fail("inv: expected square matrices, not the shape {}", self.sizes());
  }
  return call(inverse_op, {self});
}

/// The same as inverse.
/// @op functional out
Tensor linalg_inv(const Tensor& self) { return inverse(self); }

/// The singular values of each matrix, from the greatest down. One that is not finite is a
/// LinAlgError. It runs on the host.
/// @op functional out
Tensor linalg_svdvals(const Tensor& self) {
  require_floating("svdvals", self.dtype());
  if (self.dim() < 2) {
    fail("svdvals: expected matrices, not the shape {}", self.sizes());
  }
  return call(svd_op, {self}).select(-2, self.size(-2)).clone(MemoryFormat::Contiguous);
}

}  // namespace tenon
