// A few singular values or eigenvalues of a large matrix. It is float32 or float64, and dense, a
// batch, or sparse. Only products touch it, and those run on its device.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tenon/tensor.hpp>
#include <tuple>

namespace tenon {

/// `q` orthonormal columns Q for which Q Q^T (A - M) is near A - M, after `niter` subspace
/// iterations. M broadcasts to A. This is algorithm 4.4 of Halko, Martinsson and Tropp (2009).
Tensor get_approximate_basis(const Tensor& a, int64_t q, int64_t niter = 2, const Tensor& m = {});

/// U, S and V, with `q` columns, for which U diag(S) V^T is near A - M: their algorithm 5.1.
std::tuple<Tensor, Tensor, Tensor> svd_lowrank(const Tensor& a, int64_t q = 6, int64_t niter = 2,
                                               const Tensor& m = {});

/// The same for A less the mean of its rows, if `center`. `q` is by default 6, or A's lesser size.
std::tuple<Tensor, Tensor, Tensor> pca_lowrank(const Tensor& a, std::optional<int64_t> q = {},
                                               bool center = true, int64_t niter = 2);

/// Where lobpcg stands, for all of its `n` vectors.
struct LobpcgState {
  int64_t step = 0;
  /// How many of the first have converged.
  int64_t converged_count = 0;
  Tensor E;
  /// The vectors as columns. Later steps write over them: clone them to keep them.
  Tensor X;
  /// What `tol` is compared with: see docs/lowrank.md.
  Tensor relative_residuals;
};

struct LobpcgOptions {
  /// Symmetric and positive definite. By default the identity.
  Tensor B;
  /// Columns to start from. By default random ones.
  Tensor X;
  /// How many vectors are iterated: at least `k`. By default `k`, or X's columns.
  std::optional<int64_t> n;
  /// The preconditioner, as a matrix or as a function of columns.
  Tensor iK;
  std::function<Tensor(const Tensor&)> precondition;
  /// The most steps, or -1 for no limit.
  int64_t niter = 1000;
  /// For the relative residuals. By default the root of the dtype's epsilon.
  std::optional<double> tol;
  bool largest = true;
  /// "basic" is Knyazev's (2001). "ortho" keeps its basis orthonormal, as Stathopoulos and Wu
  /// (2002).
  std::string method = "ortho";
  /// Called before each step, and after the last. If it returns true, that state is the result.
  std::function<bool(const LobpcgState&)> tracker;
};

/// The `k` largest or smallest eigenvalues of A x = e B x, the most extreme first, and their
/// B-orthonormal vectors as columns. A is symmetric. Throws LinAlgError if they do not converge.
/// The values have a gradient, and the vectors none.
std::tuple<Tensor, Tensor> lobpcg(const Tensor& a, int64_t k, const LobpcgOptions& options = {});

}  // namespace tenon
