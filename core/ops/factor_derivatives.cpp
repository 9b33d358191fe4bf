#include "ops/factor_derivatives.hpp"

#include "ops/lapack_ops.hpp"

namespace tenon::detail {
namespace {

Tensor transposed(const Tensor& x) { return transposed_matrices(x); }
Tensor skew(const Tensor& x) { return x - transposed(x); }

int64_t rows_at(const Point& at) { return at.input_shape()[at.input_shape().size() - 2]; }

/// The parts of qr_factors' result, or of its gradient.
struct QrParts {
  QrParts(const Tensor& stacked, const Point& at)
      : q(stacked.narrow(-2, 0, rows_at(at))),
        r(transposed(stacked.narrow(-2, rows_at(at), at.input_shape().back()))) {
    if (q.size(-1) > r.size(-1)) {
      fail(R"(qr: a matrix of more rows than columns has no derivative in the mode "complete")");
    }
  }

  /// The square that R starts with.
  Tensor triangle() const { return r.narrow(-1, 0, q.size(-1)); }

  Tensor q, r;
};

/// The parts of svd_factors' result, or of its gradient.
struct SvdParts {
  SvdParts(const Tensor& stacked, const Point& at)
      : u(stacked.narrow(-2, 0, rows_at(at))),
        s(stacked.narrow(-2, rows_at(at), 1)),
        v(stacked.narrow(-2, rows_at(at) + 1, at.input_shape().back())) {}

  /// `s` is a row.
  Tensor u, s, v;
};

/// The row of values and the vectors in eigh_factors' result, or in its gradient.
std::pair<Tensor, Tensor> eigen_parts(const Tensor& stacked) {
  return {stacked.narrow(-2, 0, 1), stacked.narrow(-2, 1, stacked.size(-1))};
}

/// Where values repeat or vanish, their vectors have no derivative. That must not spoil a gradient
/// to which the vectors add nothing, so here 0 / 0 is 0.
Tensor quotient(const Tensor& a, const Tensor& b) { return a / where((a == 0) & (b == 0), 1, b); }

/// The part of `x` that is orthogonal to the columns of `basis`, over the singular values.
Tensor beyond(const Tensor& basis, const Tensor& x, const Tensor& s) {
  if (basis.size(-2) == basis.size(-1)) {
    return zeros_like(x);
  }
  return quotient(x - matmul(basis, matmul(transposed(basis), x)), s);
}

/// a[i, j] / (s[j] - s[i]) / 2
Tensor over_gaps(const Tensor& a, const Tensor& s) { return quotient(a, s - transposed(s)) / 2; }
/// a[i, j] / (s[j] + s[i]) / 2
Tensor over_sums(const Tensor& a, const Tensor& s) { return quotient(a, s + transposed(s)) / 2; }

}  // namespace

Tensor qr_jvp(const Point& at, const Tensor& tangent) {
  const QrParts f(at.result(), at);
  const Tensor x = solved_from_right(f.triangle(), tangent.narrow(-1, 0, f.q.size(-1)), true);
  const Tensor y = matmul(transposed(f.q), x);
  // Q^T dQ is skew, and dR / R has nothing below the diagonal.
  const Tensor turn = skew(tril(y, -1));
  const Tensor of_r = triu(matmul(transposed(f.q), tangent) - matmul(turn, f.r));
  return cat({x - matmul(f.q, y - turn), transposed(of_r)}, -2);
}

Tensor qr_vjp(const Point& at, const Tensor& gradient) {
  const QrParts f(at.result(), at);
  const QrParts g(gradient, at);
  const Tensor of_r = triu(g.r);
  const Tensor along_q = matmul(transposed(f.q), g.q);
  const Tensor of_y = tril(skew(along_q - matmul(of_r, transposed(f.r))), -1) - along_q;
  const Tensor first = solved_from_right(transposed(f.triangle()), g.q + matmul(f.q, of_y), false);
  return matmul(f.q, of_r) + constant_pad_nd(first, {0, f.r.size(-1) - f.q.size(-1)});
}

Tensor eigh_vjp(const Point& at, const Tensor& gradient) {
  const auto [w, v] = eigen_parts(at.result());
  const auto [of_w, of_v] = eigen_parts(gradient);
  const Tensor turn = over_gaps(skew(matmul(transposed(v), of_v)), w);
  return matmul(matmul(v, turn) + v * of_w, transposed(v));
}

Tensor eigh_jvp(const Point& at, const Tensor& tangent) {
  const auto [w, v] = eigen_parts(at.result());
  const Tensor middle = matmul(transposed(v), matmul(tangent, v));
  const Tensor of_w = middle.diagonal(0, -2, -1);
  const Tensor rest = middle - diag_embed(of_w);
  return cat({of_w.unsqueeze(-2), matmul(v, over_gaps(rest + transposed(rest), w))}, -2);
}

Tensor svd_vjp(const Point& at, const Tensor& gradient) {
  const SvdParts f(at.result(), at);
  const SvdParts g(gradient, at);
  const Tensor by_u = skew(matmul(transposed(f.u), g.u));
  const Tensor by_v = skew(matmul(transposed(f.v), g.v));
  const Tensor turn = over_gaps(by_u + by_v, f.s) + over_sums(by_u - by_v, f.s);
  const Tensor left = matmul(f.u, turn) + f.u * g.s + beyond(f.u, g.u, f.s);
  return matmul(left, transposed(f.v)) + matmul(f.u, transposed(beyond(f.v, g.v, f.s)));
}

Tensor svd_jvp(const Point& at, const Tensor& tangent) {
  const SvdParts f(at.result(), at);
  const Tensor along_v = matmul(tangent, f.v);
  const Tensor middle = matmul(transposed(f.u), along_v);
  const Tensor of_values = middle.diagonal(0, -2, -1);
  const Tensor rest = middle - diag_embed(of_values);
  const Tensor together = over_gaps(rest + transposed(rest), f.s);
  const Tensor apart = over_sums(skew(rest), f.s);
  return cat({matmul(f.u, together + apart) + beyond(f.u, along_v, f.s), of_values.unsqueeze(-2),
              matmul(f.v, together - apart) + beyond(f.v, matmul(transposed(tangent), f.u), f.s)},
             -2);
}

}  // namespace tenon::detail
