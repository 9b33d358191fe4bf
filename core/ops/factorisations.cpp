// QR, and the eigenvalue and singular value decompositions.
//
// Only an op's first output has a derivative. So a call that is differentiated goes through an op
// that stacks the factors in one tensor, and any other straight to the op that has kernels.
#include "ops/factor_derivatives.hpp"
#include "ops/lapack_ops.hpp"

namespace tenon {
namespace {

/// The outputs of qr_op, eigh_op or svd_op, or the LinAlgError that they stand for.
Results factorised(const Op& op, const Tensor& a, Attrs attrs) {
  require_finite(op.name, a, &op == &eigh_op ? Triangle::lower : Triangle::both);
  Results found = call_for_all(op, {a}, attrs);
  if (&op != &qr_op) {
    require_no_fault(op.name, found[op.outputs.size() - 1],
                     "was not factorised: the iteration did not converge");
  }
  return found;
}

/// The columns from `first` on.
Tensor columns_from(const Tensor& x, int64_t first) {
  return x.narrow(-1, first, x.size(-1) - first);
}

Tensor own_copy(const Tensor& part) { return part.clone(MemoryFormat::Contiguous); }

const Op qr_factors_op({
    .signature = "qr_factors(a; full: bool) -> out",
    .doc = "The rows of each Q, and then those of R^T.",
    .family = Family::matrix,
    .dtypes = dtypes::floating,
    .run =
        [](const Call& call) {
          const WithoutLayers one_step(kAutogradLayer | kAutocastLayer);
          const Results found = factorised(qr_op, call.in(0), {true, call.integer(0)});
          call.out() = cat({found[0], transposed_matrices(found[1])}, -2);
        },
    .derivatives = {{{reads::result, qr_vjp, qr_jvp}}},
});

const Op eigh_factors_op({
    .signature = "eigh_factors(a) -> out",
    .doc = "A row of each symmetric matrix's eigenvalues, and then the rows of its eigenvectors.",
    .family = Family::matrix,
    .dtypes = dtypes::floating,
    .run =
        [](const Call& call) {
          const WithoutLayers one_step(kAutogradLayer | kAutocastLayer);
          const Results found = factorised(eigh_op, call.in(0), {true});
          call.out() = cat({found[0], found[1]}, -2);
        },
    .derivatives = {{{reads::result, eigh_vjp, eigh_jvp}}},
});

void run_svd(const Call& call) {
  const WithoutLayers one_step(kAutogradLayer | kAutocastLayer);
  const Results found = factorised(svd_op, call.in(0), {true, call.integer(0)});
  const Tensor& u = found[0];
  const Tensor v = transposed_matrices(found[2]);
  const int64_t k = found[1].size(-1);
  call.out(0) = cat({u.narrow(-1, 0, k), found[1], v.narrow(-1, 0, k)}, -2);
  call.out(1) = own_copy(columns_from(u, k));
  call.out(2) = own_copy(columns_from(v, k));
}

const Op svd_factors_op({
    .signature = "svd_factors(a; full: bool) -> thin, rest_of_u, rest_of_v",
    .doc = "The rows of each thin U, a row of singular values, and the rows of V. Then the columns "
           "that make U and V square, which are constants, as in PyTorch.",
    .family = Family::matrix,
    .dtypes = dtypes::floating,
    .run = run_svd,
    .derivatives = {{{reads::result, svd_vjp, svd_jvp}}},
});

/// The matrices, widened and with the triangle to read below the diagonal.
Tensor lower_of(std::string_view op, const Widened& wide, const Tensor& a, std::string_view which) {
  const bool upper = which == "U" || which == "u";
  if (!upper && which != "L" && which != "l") {
    fail(R"({}: UPLO is "{}"; expected "L" or "U")", op, which);
  }
  return wide(upper ? transposed_matrices(a) : a);
}

void refuse_driver(std::string_view op, std::optional<std::string_view> driver) {
  if (driver) {
    fail(R"({}: the driver is "{}", but each backend chooses its own. Leave it out.)", op, *driver);
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): Python's keywords are PyTorch's

/// Q with orthonormal columns and an upper triangular R, whose product is each matrix. With
/// "reduced" Q has no more columns than A, with "complete" it is square, and with "r" it is empty.
/// A matrix that is not finite is a LinAlgError.
/// @op functional out returns=Q,R
std::tuple<Tensor, Tensor> linalg_qr(const Tensor& A, std::string_view mode /*= "reduced"*/) {
  const Widened wide = checked_matrices("qr", A);
  if (mode != "reduced" && mode != "complete" && mode != "r") {
    fail(R"(qr: the mode is "{}"; expected "reduced", "complete" or "r")", mode);
  }
  const Tensor a = wide(A);
  Results found;
  if (is_differentiated(a)) {
    const Tensor stacked = call(qr_factors_op, {a}, {mode == "complete"});
    found = {own_copy(stacked.narrow(-2, 0, a.size(-2))),
             own_copy(transposed_matrices(stacked.narrow(-2, a.size(-2), a.size(-1))))};
  } else {
    found = factorised(qr_op, a, {mode != "r", mode == "complete"});
  }
  return {wide.narrowed(mode == "r" ? empty({0}, a.options()) : found[0]), wide.narrowed(found[1])};
}

/// The eigenvalues of each symmetric matrix, from the least up, and orthonormal eigenvectors as
/// columns. It reads the lower triangle, or for "U" the upper. A matrix that is not finite is a
/// LinAlgError, and so is a failure to converge.
/// @op functional out returns=eigenvalues,eigenvectors
std::tuple<Tensor, Tensor> linalg_eigh(const Tensor& self, std::string_view UPLO /*= "L"*/) {
  const Widened wide = checked_squares("eigh", self);
  const Tensor a = lower_of("eigh", wide, self, UPLO);
  Results found;
  if (is_differentiated(a)) {
    const Tensor stacked = call(eigh_factors_op, {a});
    found = {own_copy(stacked.narrow(-2, 0, 1)), own_copy(stacked.narrow(-2, 1, a.size(-1)))};
  } else {
    found = factorised(eigh_op, a, {true});
  }
  return {wide.narrowed(found[0].squeeze(-2)), wide.narrowed(found[1])};
}

/// The eigenvalues of linalg_eigh.
/// @op functional out
Tensor linalg_eigvalsh(const Tensor& self, std::string_view UPLO /*= "L"*/) {
  const Widened wide = checked_squares("eigvalsh", self);
  const Tensor a = lower_of("eigvalsh", wide, self, UPLO);
  return wide.narrowed(is_differentiated(a) ? own_copy(call(eigh_factors_op, {a}).select(-2, 0))
                                            : factorised(eigh_op, a, {false})[0].squeeze(-2));
}

/// U diag(S) Vh is each matrix, with S from the greatest down. U and Vh are square, or without
/// `full_matrices` have as many vectors as S has values. A matrix that is not finite is a
/// LinAlgError, and so is a failure to converge. `driver` must be left out.
/// @op functional out returns=U,S,Vh
std::tuple<Tensor, Tensor, Tensor> linalg_svd(const Tensor& A, bool full_matrices /*= true*/,
                                              std::optional<std::string_view> driver /*= {}*/) {
  const Widened wide = checked_matrices("svd", A);
  refuse_driver("svd", driver);
  const Tensor a = wide(A);
  Results found;
  if (is_differentiated(a)) {
    const int64_t m = a.size(-2);
    const Results parts = call_for_all(svd_factors_op, {a}, {full_matrices});
    const Tensor v = cat({parts[0].narrow(-2, m + 1, a.size(-1)), parts[2]}, -1);
    found = {cat({parts[0].narrow(-2, 0, m), parts[1]}, -1), own_copy(parts[0].narrow(-2, m, 1)),
             own_copy(transposed_matrices(v))};
  } else {
    found = factorised(svd_op, a, {true, full_matrices});
  }
  return {wide.narrowed(found[0]), wide.narrowed(found[1].squeeze(-2)), wide.narrowed(found[2])};
}

/// The singular values of linalg_svd.
/// @op functional out
Tensor linalg_svdvals(const Tensor& A, std::optional<std::string_view> driver /*= {}*/) {
  const Widened wide = checked_matrices("svdvals", A);
  refuse_driver("svdvals", driver);
  const Tensor a = wide(A);
  if (is_differentiated(a)) {
    const Tensor stacked = call_for_all(svd_factors_op, {a}, {false})[0];
    return wide.narrowed(own_copy(stacked.select(-2, a.size(-2))));
  }
  return wide.narrowed(factorised(svd_op, a, {false, false})[1].squeeze(-2));
}

// NOLINTEND(readability-identifier-naming)

}  // namespace tenon
