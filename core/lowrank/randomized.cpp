// Randomized range finding, and the decompositions on top of it.
#include <tenon/lowrank.hpp>

#include "lowrank/operands.hpp"

namespace tenon {
namespace {

Tensor flipped_matrices(const Tensor& x) { return x.transpose(-2, -1); }

/// A - M, which is never formed. The products are too few to repay sorting a sparse A.
class Difference {
 public:
  Difference(std::string_view op, const Tensor& a, const Tensor& m) : op_(op), a_(a), m_(m) {
    check_matrices(op, a);
    if (m.defined()) {
      check_beside(op, "M", m, a);
      if (!is_strided(m)) {
        fail<ValueError>("{}: M is sparse; expected a dense tensor", op);
      }
      if (broadcast_shapes(op, m.sizes(), a.sizes()) != a.sizes()) {
        fail<ValueError>("{}: M is {}; expected a shape that broadcasts to {}", op, m.sizes(),
                         a.sizes());
      }
      m_ = atleast_2d(m);
    }
  }

  Difference transposed() const {
    return {op_, is_strided(a_) ? flipped_matrices(a_) : a_.t(),
            m_.defined() ? flipped_matrices(m_) : m_};
  }

  Tensor times(const Tensor& x) const {
    Tensor product = matmul(a_, x);
    if (!m_.defined()) {
      return product;
    }
    return product - matmul(m_, m_.size(-1) == x.size(-2) ? x : x.sum(-2, true));
  }

  const Tensor& matrix() const { return a_; }

 private:
  std::string_view op_;
  Tensor a_;
  Tensor m_;
};

/// The columns times the inverse of their Gram matrix's Cholesky factor, which leaves only that
/// small matrix to the host. Undefined if they are too near to dependent for it.
Tensor whitened(const Tensor& columns) {
  const Tensor gram = matmul(flipped_matrices(columns), columns);
  const Tensor lengths = gram.diagonal(0, -2, -1).sqrt().unsqueeze(-2);
  const Tensor cosines = gram / lengths / flipped_matrices(lengths);
  // Squares that are this small have lost digits, or may be flushed.
  const double least = columns.dtype() == kFloat64 ? 1e-140 : 1e-15;
  if (!(all(isfinite(cosines)) & all(lengths > least)).item<bool>()) {
    return {};
  }
  const auto [lower, info] = linalg_cholesky_ex(cosines);
  if (any(info != 0).item<bool>()) {
    return {};
  }
  const Tensor identity = eye(gram.size(-1), gram.options()).expand_as(gram);
  const Tensor inverse = linalg_solve_triangular(flipped_matrices(lower), identity, true);
  const Tensor loss = inverse.square().sum({-2, -1}) * (epsilon_of(gram.dtype()) * gram.size(-1));
  return all(loss < 0.1).item<bool>() ? matmul(columns, inverse / flipped_matrices(lengths))
                                      : Tensor();
}

/// A basis of the columns: after one pass well conditioned, and after two orthonormal.
Tensor basis_of(std::string_view op, const Tensor& columns, int passes) {
  // Under vmap, nothing may depend on the values.
  if (is_batched(columns)) {
    return std::get<0>(linalg_qr(columns, "reduced"));
  }
  Tensor basis = columns;
  for (int pass = 0; pass < passes && basis.defined(); ++pass) {
    basis = whitened(basis);
  }
  if (basis.defined()) {
    return basis;
  }
  if (!all(isfinite(columns)).item<bool>()) {
    fail<LinAlgError>("{}: the input holds NaN or an infinity, or its products overflow", op);
  }
  return std::get<0>(linalg_qr(columns, "reduced"));
}

void check_options(std::string_view op, const Tensor& a, int64_t q, int64_t niter) {
  const int64_t most = std::min(a.size(-2), a.size(-1));
  if (q < 0 || q > most) {
    fail<ValueError>("{}: the rank q is {}; expected 0 to {} for the shape {}", op, q, most,
                     a.sizes());
  }
  if (niter < 0) {
    fail<ValueError>("{}: niter is {}; expected 0 or more", op, niter);
  }
}

Tensor range_of(std::string_view op, const Difference& a, const Difference& transposed, int64_t q,
                int64_t niter) {
  // Uniform numbers serve as well as normal ones here, and cost less to draw.
  Tensor columns = a.times(rand({a.matrix().size(-1), q}, a.matrix().options()).sub_(0.5));
  for (int64_t i = 0; i < niter; ++i) {
    columns = a.times(basis_of(op, transposed.times(basis_of(op, columns, 1)), 1));
  }
  return basis_of(op, columns, 2);
}

std::tuple<Tensor, Tensor, Tensor> factors_of(std::string_view op, const Difference& a, int64_t q,
                                              int64_t niter) {
  check_options(op, a.matrix(), q, niter);
  const WithoutLayers as_given(kAutocastLayer);
  const Difference transposed = a.transposed();
  const Tensor left = range_of(op, a, transposed, q, niter);
  // Q^T A is wide, and its SVD is that of a square matrix in a basis of its rows.
  const Tensor rows = transposed.times(left);
  const Tensor right = basis_of(op, rows, 2);
  const auto [u, s, vh] = linalg_svd(matmul(flipped_matrices(rows), right), false);
  return {matmul(left, u), s, matmul(right, flipped_matrices(vh))};
}

}  // namespace

Tensor get_approximate_basis(const Tensor& a, int64_t q, int64_t niter, const Tensor& m) {
  constexpr std::string_view kName = "get_approximate_basis";
  const WithoutLayers as_given(kAutocastLayer);
  const Difference whole(kName, a, m);
  check_options(kName, a, q, niter);
  return range_of(kName, whole, niter > 0 ? whole.transposed() : whole, q, niter);
}

std::tuple<Tensor, Tensor, Tensor> svd_lowrank(const Tensor& a, int64_t q, int64_t niter,
                                               const Tensor& m) {
  return factors_of("svd_lowrank", {"svd_lowrank", a, m}, q, niter);
}

std::tuple<Tensor, Tensor, Tensor> pca_lowrank(const Tensor& a, std::optional<int64_t> q,
                                               bool center, int64_t niter) {
  constexpr std::string_view kName = "pca_lowrank";
  check_matrices(kName, a);
  const WithoutLayers as_given(kAutocastLayer);
  const int64_t rows = a.size(-2);
  const int64_t rank = q.value_or(std::min({int64_t{6}, rows, a.size(-1)}));
  if (center && !is_strided(a)) {
    return factors_of(kName, {kName, a, matmul(ones({1, rows}, a.options()), a) / rows}, rank,
                      niter);
  }
  // Centring first keeps the digits that a large mean would cancel in the products.
  return factors_of(kName, {kName, center ? a - a.mean(-2, true) : a, {}}, rank, niter);
}

}  // namespace tenon
