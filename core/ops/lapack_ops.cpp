// What a plugin sees of linear algebra. Each op is one routine of LAPACK, or two in a row. All
// operands of a call have one rank, so that core can merge their batch dimensions.
#include "ops/lapack_ops.hpp"

#include "ops/formula.hpp"

namespace tenon::detail {
namespace {

constexpr TenonDTypes kLapackDTypes = TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64);

/// The batch of the call's first input, with matrices of another size.
Dims batch_of_size(const Call& call, int64_t rows, int64_t columns) {
  Dims shape = call.in(0).sizes().slice(0, call.in(0).dim() - 2);
  shape.append({rows, columns});
  return shape;
}

/// The same for orthonormal vectors, which attribute 0 may leave out.
Dims vectors_of_size(const Call& call, int64_t rows, int64_t columns) {
  return call.integer(0) != 0 ? batch_of_size(call, rows, columns) : batch_of_size(call, 1, 1);
}

void qr_shapes(const Call& call, Inferred& result) {
  require_matrices("qr", call.in(0));
  const int64_t m = call.in(0).size(-2);
  const int64_t n = call.in(0).size(-1);
  const int64_t k = call.integer(1) != 0 ? m : std::min(m, n);
  result.shapes = {vectors_of_size(call, m, k), batch_of_size(call, k, n)};
}

void svd_shapes(const Call& call, Inferred& result) {
  require_matrices("svd", call.in(0));
  const int64_t m = call.in(0).size(-2);
  const int64_t n = call.in(0).size(-1);
  const int64_t k = std::min(m, n);
  const bool full = call.integer(1) != 0;
  result.shapes = {vectors_of_size(call, m, full ? m : k), batch_of_size(call, 1, k),
                   vectors_of_size(call, full ? n : k, n), batch_of_size(call, 1, 1)};
}

void system_shapes(const Call& call, Inferred& result) {
  const Tensor& a = call.in(0);
  const Tensor& b = call.in(1);
  require_squares(call.op.name, a);
  if (b.dim() != a.dim() || b.sizes() != batch_of_size(call, a.size(-1), b.size(-1))) {
    fail("{}: matrices {} do not fit right-hand sides {}", call.op.name, a.sizes(), b.sizes());
  }
  result.shapes = {b.sizes(), batch_of_size(call, 1, 1)};
}

/// Any orthonormal vectors are those of a matrix without elements.
template <size_t... kBases>
void identities_for_empty(const Call& call) {
  const WithoutLayers below_all;
  for (const Tensor* output : call.outputs) {
    output->zero_();
  }
  if (call.integer(0) != 0) {
    (call.out(kBases).diagonal(0, -2, -1).fill_(1), ...);
  }
}

/// Another system with the matrix of the call at `at`, or with its transpose.
Tensor solved_again(const Point& at, const Tensor& b, bool transpose) {
  const Tensor a = transpose ? transposed_matrices(at.in(0)) : at.in(0);
  if (at.attrs().empty()) {
    return call_for_all(solve_op, {a, b}, {})[0];
  }
  return call(solve_triangular_op, {a, b}, {(at.integer(0) != 0) != transpose, at.integer(1)});
}

Tensor part_read(const Point& at, const Tensor& a) {
  return at.attrs().empty() ? a : only(triangle_of(at.integer(0) != 0, at.integer(1) != 0), a);
}

Results gradient_of_sides(const Point& at, const Tensor& v) { return solved_again(at, v, true); }

constexpr Derivative kByMatrix{
    .reads = reads::in0 | reads::result,
    .vjp =
        [](const Point& at, const Tensor& v) {
          const Tensor& of_sides = at.once(gradient_of_sides, v)[0];
          return part_read(at, -matmul(of_sides, transposed_matrices(at.result())));
        },
    .jvp =
        [](const Point& at, const Tensor& v) {
          return solved_again(at, -matmul(part_read(at, v), at.result()), false);
        },
};

constexpr Derivative kBySides{
    .reads = reads::in0,
    .vjp = share_of<gradient_of_sides, 0>,
    .jvp = [](const Point& at, const Tensor& v) { return solved_again(at, v, false); },
};

}  // namespace

const Op qr_op({
    .signature = "qr(a; vectors: bool, full: bool) -> q, r",
    .id = 110,
    .optional = true,
    .doc = "a = q r for each finite [m, n] matrix of a batch, of any rank (geqrf, orgqr). `q` is "
           "[..., m, k] with orthonormal columns, and `r` is [..., k, n] with zeros below its "
           "diagonal, whose signs are free. k is m if `full`, or else min(m, n). Without "
           "`vectors`, `q` is [..., 1, 1], may hold anything, and need not be written.",
    .family = Family::matrix,
    .dtypes = kLapackDTypes,
    .accuracy = Accuracy::normwise,
    .recorded = false,
    .shape = qr_shapes,
    .when_empty = identities_for_empty<0>,
    .samples = "[5,3] vectors=true full=false\n"
               "[2,3,5] vectors=true full=false\n"
               "[2,5,3] vectors=true full=true\n"
               "[6,4] vectors=false full=false\n"
               "[7,6]:deficient vectors=true full=false\n"
               "[7,6]:graded vectors=true full=false",
});

const Op cholesky_op({
    .signature = "cholesky(a) -> l, info: int32",
    .id = 111,
    .optional = true,
    .doc = "a = l l^T for each symmetric [n, n] matrix, of which only the lower triangle counts "
           "(potrf). `l` has a positive diagonal, and zeros above it. `info` is [..., 1, 1]: 0, or "
           "the order of the first leading minor that is not positive definite or holds a NaN, "
           "and then that matrix's `l` may be given any values.",
    .family = Family::matrix,
    .dtypes = kLapackDTypes,
    .accuracy = Accuracy::normwise,
    .recorded = false,
    .shape =
        [](const Call& call, Inferred& result) {
          require_squares("cholesky", call.in(0));
          result.shapes = {call.in(0).sizes(), batch_of_size(call, 1, 1)};
        },
    .samples = "[4,4]:definite\n"
               "[2,3,5,5]:definite\n"
               "[3,4,4]:indefinite",
});

const Op solve_op({
    .signature = "solve(a, b) -> x, info: int32",
    .id = 112,
    .optional = true,
    .doc = "a x = b, for `a` [..., n, n] and `b` [..., n, k], with pivoting (gesv). A broadcast "
           "batch arrives as stride 0. `info` is [..., 1, 1]: positive if a pivot is exactly "
           "zero, and then that matrix's `x` may be given any values; otherwise 0.",
    .family = Family::matrix,
    .dtypes = kLapackDTypes,
    .accuracy = Accuracy::normwise,
    .shape = system_shapes,
    .derivatives = {kByMatrix, kBySides},
    .samples = "[4,4]:invertible [4,3]\n"
               "[2,3,5,5]:invertible [2,3,5,1]\n"
               "[3,4,4]:singular [3,4,2]",
});

const Op solve_triangular_op({
    .signature = "solve_triangular(a, b; upper: bool, unit: bool) -> x",
    .id = 113,
    .optional = true,
    .doc = "As solve, where only the upper or the lower triangle of `a` counts (trsm). With `unit` "
           "its diagonal counts as ones. A zero on the diagonal leaves that matrix's `x` open.",
    .family = Family::matrix,
    .dtypes = kLapackDTypes,
    .accuracy = Accuracy::normwise,
    .shape = system_shapes,
    .derivatives = {kByMatrix, kBySides},
    .samples = "[4,4]:dominant [4,3] upper=true unit=false\n"
               "[2,5,5]:dominant [2,5,1] upper=false unit=false\n"
               "[2,3,3]:dominant [2,3,4] upper=true unit=true\n"
               "[4,4]:dominant [4,2] upper=false unit=true",
});

const Op eigh_op({
    .signature = "eigh(a; vectors: bool) -> w, v, info: int32",
    .id = 114,
    .optional = true,
    .doc = "a = v diag(w) v^T for each symmetric [n, n] matrix, of which only the lower triangle "
           "counts, and is finite (syevd). `w` is [..., 1, n] and ascends. The columns of `v` are "
           "orthonormal; their signs, and the basis for a repeated value, are free. Without "
           "`vectors`, `v` is [..., 1, 1], may hold anything, and need not be written. `info` is "
           "[..., 1, 1]: 0, or positive if the iteration did not converge.",
    .family = Family::matrix,
    .dtypes = kLapackDTypes,
    .accuracy = Accuracy::normwise,
    .recorded = false,
    .shape =
        [](const Call& call, Inferred& result) {
          require_squares("eigh", call.in(0));
          const int64_t n = call.in(0).size(-1);
          result.shapes = {batch_of_size(call, 1, n), vectors_of_size(call, n, n),
                           batch_of_size(call, 1, 1)};
        },
    .samples = "[4,4] vectors=true\n"
               "[2,3,5,5] vectors=true\n"
               "[2,4,4] vectors=false\n"
               "[7,7]:deficient vectors=true\n"
               "[9,9]:clustered vectors=true",
});

const Op svd_op({
    .signature = "svd(a; vectors: bool, full: bool) -> u, s, vh, info: int32",
    .id = 115,
    .optional = true,
    .doc = "a = u diag(s) vh for each finite [m, n] matrix (gesdd). With k = min(m, n), `s` is "
           "[..., 1, k], descends and is not negative. `u` is [..., m, k] and `vh` [..., k, n], "
           "or if `full` both are square. The columns of `u` and the rows of `vh` are "
           "orthonormal, and as free as eigh's. Without `vectors`, both are [..., 1, 1], may hold "
           "anything, and need not be written. `info` is as eigh's.",
    .family = Family::matrix,
    .dtypes = kLapackDTypes,
    .accuracy = Accuracy::normwise,
    .recorded = false,
    .shape = svd_shapes,
    .when_empty = identities_for_empty<0, 2>,
    .samples = "[5,3] vectors=true full=false\n"
               "[2,3,5] vectors=true full=true\n"
               "[2,4,3] vectors=false full=false\n"
               "[7,6]:deficient vectors=true full=false\n"
               "[9,8]:clustered vectors=true full=false\n"
               "[7,6]:graded vectors=true full=false",
});

Tensor solved_from_right(const Tensor& a, const Tensor& b, bool upper, bool unit) {
  return transposed_matrices(
      call(solve_triangular_op, {transposed_matrices(a), transposed_matrices(b)}, {!upper, unit}));
}

}  // namespace tenon::detail
