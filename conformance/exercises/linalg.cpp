// The functions over the factorisations, and their gradients. The kernels' own cases have the hard
// matrices. These have easy ones, whose factors are settled but for their signs.
#include <tenon/ops.h>

#include <tenon/lowrank.hpp>

#include "exercises/define.hpp"
#include "numerics/judged_call.hpp"

namespace tenon::conformance {
namespace {

Tensor flipped(const Tensor& matrices) { return matrices.transpose(-2, -1); }

/// From elements between -1 and 1: matrices within 1/4 of diag(1, 2, 3, ...).
Tensor well_spaced(const Tensor& x) {
  const int64_t m = x.size(-2);
  const int64_t n = x.size(-1);
  return x / (4 * std::max(m, n)) + eye(m, n, x.options()) * arange(1, n + 1, x.options());
}

Tensor symmetric(const Tensor& x) { return well_spaced((x + flipped(x)) / 2); }

/// For each column of a matrix that is near a diagonal one, the sign of its largest element.
Tensor column_signs(const Tensor& columns) {
  return sign(columns.diagonal(0, -2, -1)).unsqueeze(-2).detach();
}

/// U diag(S) V^T and S, which are settled for a matrix whose rank is no more than `q`.
Results multiplied_out(const std::tuple<Tensor, Tensor, Tensor>& factors) {
  const auto& [u, s, v] = factors;
  return {matmul(u * s.unsqueeze(-2), flipped(v)), s};
}

Tensor of_low_rank(const Call& call) {
  manual_seed(0);
  return matmul(well_spaced(call.in(0)), well_spaced(call.in(1)));
}

Exercise over(std::vector<uint32_t> optional_ops, const OpDefinition& own) {
  return {normwise_op(own), Variety::gradients, std::move(optional_ops)};
}

Exercise randomized(const OpDefinition& own) {
  return {normwise_op(own),
          Variety::operands,
          {TENON_OP_QR, TENON_OP_CHOLESKY, TENON_OP_SOLVE_TRIANGULAR, TENON_OP_SVD}};
}

const Exercise kLinalgExercises[] = {
    over({TENON_OP_SOLVE},
         {
             .signature = "linalg_inv(a) -> out",
             .doc = "The inverse of each matrix.",
             .decompose = [](const Call& call) -> Results { return linalg_inv(call.in(0)); },
             .samples = "[4,4]:invertible\n[2,3,5,5]:invertible",
         }),
    over({TENON_OP_SOLVE},
         {
             .signature = "linalg_solve(a, b; left: bool) -> out",
             .doc = "X with A X = B or X A = B, for vectors and for batches that broadcast.",
             .decompose = [](const Call& call) -> Results {
               return linalg_solve(call.in(0), call.in(1), call.integer(0) != 0);
             },
             .samples = "[2,4,4]:invertible [4] left=true\n[4,4]:invertible [2,3,4] left=false",
         }),
    over({TENON_OP_SOLVE_TRIANGULAR},
         {
             .signature = "linalg_solve_triangular(a, b; upper: bool, left: bool) -> out",
             .doc = "As linalg_solve, with one triangle of each matrix.",
             .decompose = [](const Call& call) -> Results {
               return linalg_solve_triangular(call.in(0), call.in(1), call.integer(0) != 0,
                                              call.integer(1) != 0);
             },
             .samples = "[4,4]:dominant [2,4,3] upper=false left=true\n"
                        "[2,4,4]:dominant [3,4] upper=true left=false",
         }),
    over({TENON_OP_CHOLESKY, TENON_OP_SOLVE_TRIANGULAR},
         {
             .signature = "linalg_cholesky(x; upper: bool) -> out",
             .doc = "The factor of a positive definite matrix that is made from x.",
             .decompose = [](const Call& call) -> Results {
               return linalg_cholesky(symmetric(call.in(0)), call.integer(0) != 0);
             },
             .samples = "[4,4]:unit upper=false\n[2,3,3]:unit upper=true",
         }),
    over({TENON_OP_QR, TENON_OP_SOLVE_TRIANGULAR},
         {
             .signature = "linalg_qr(x) -> q, r",
             .doc = "The factors of a matrix that is made from x, with a positive diagonal.",
             .decompose = [](const Call& call) -> Results {
               const auto [q, r] = linalg_qr(well_spaced(call.in(0)));
               return {q * column_signs(q), flipped(column_signs(q)) * r};
             },
             .samples = "[5,3]:unit\n[2,3,4]:unit",
         }),
    over({TENON_OP_EIGH},
         {
             .signature = "linalg_eigh(x) -> vectors, values",
             .doc = "Of a symmetric matrix that is made from x. The vectors' diagonal is positive.",
             .decompose = [](const Call& call) -> Results {
               const auto [values, vectors] = linalg_eigh(symmetric(call.in(0)));
               return {vectors * column_signs(vectors), values};
             },
             .samples = "[4,4]:unit\n[2,3,3]:unit",
         }),
    over({TENON_OP_EIGH},
         {
             .signature = "linalg_eigvalsh(x) -> out",
             .doc = "Of a symmetric matrix that is made from x, by its upper triangle.",
             .decompose = [](const Call& call) -> Results {
               return linalg_eigvalsh(symmetric(call.in(0)), "U");
             },
             .samples = "[4,4]:unit\n[2,3,3]:unit",
         }),
    over({TENON_OP_SVD},
         {
             .signature = "linalg_svd(x) -> rotation, values",
             .doc = "U Vh and S, of a matrix that is made from x.",
             .decompose = [](const Call& call) -> Results {
               const auto [u, s, vh] = linalg_svd(well_spaced(call.in(0)), false);
               return {matmul(u, vh), s};
             },
             .samples = "[5,3]:unit\n[2,3,4]:unit",
         }),
    over({TENON_OP_SVD},
         {
             .signature = "linalg_svdvals(x) -> out",
             .doc = "Of a matrix that is made from x.",
             .decompose = [](const Call& call) -> Results {
               return linalg_svdvals(well_spaced(call.in(0)));
             },
             .samples = "[5,3]:unit\n[2,3,4]:unit",
         }),
    randomized({
        .signature = "svd_lowrank(left, right) -> product, values",
        .doc = "U diag(S) V^T and S, of a matrix of low rank that is made from two factors.",
        .decompose =
            [](const Call& call) {
              return multiplied_out(svd_lowrank(of_low_rank(call), call.in(0).size(-1)));
            },
        .samples = "[19,3]:unit [3,11]:unit\n[2,7,2]:unit [2,2,13]:unit",
    }),
    randomized({
        .signature = "pca_lowrank(left, right) -> product, values",
        .doc = "As svd_lowrank, of the matrix less the mean of its rows.",
        .decompose =
            [](const Call& call) {
              return multiplied_out(pca_lowrank(of_low_rank(call), call.in(0).size(-1)));
            },
        .samples = "[19,3]:unit [3,11]:unit",
    }),
    {.op = normwise_op({
         .signature = "lobpcg(x; largest: bool, method: text) -> values",
         .doc = "Two eigenvalues of a symmetric matrix that is made from x.",
         .decompose = [](const Call& call) -> Results {
           manual_seed(0);
           const LobpcgOptions options{.n = 3,
                                       .largest = call.integer(0) != 0,
                                       .method = std::string(call.attrs[1].text())};
           // A value's error is its residual squared, over its distance from the others. That is
           // a few roundings here, where the matrix's norm is near 1.
           const int64_t size = call.in(0).size(0);
           return std::get<0>(lobpcg(symmetric(call.in(0)) / size, 2, options));
         },
         .samples = "[12,12]:unit largest=true method=ortho\n"
                    "[12,12]:unit largest=false method=basic",
     }),
     .variety = Variety::operands,
     // Its tolerance is beyond their reach.
     .unsettled_by = detail::kInexactKernels},
};

}  // namespace

std::span<const Exercise> linalg_exercises() { return kLinalgExercises; }

}  // namespace tenon::conformance
