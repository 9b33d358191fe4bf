// Products of a sparse matrix and a dense one.
#include "ops/conversion_advice.hpp"
#include "sparse/entries.hpp"

namespace tenon {
namespace {

/// How many entries to take at a time, so that their terms need no more memory than the operands.
int64_t entries_per_step(int64_t entries, int64_t width, int64_t dense_rows) {
  return std::max(
      {dense_rows, std::max<int64_t>(entries, 1 << 18) / std::max<int64_t>(width, 1), int64_t{1}});
}

Tensor product_by_entries(const Tensor& rows, const Tensor& columns, const Tensor& stored,
                          const Tensor& dense, int64_t height) {
  const int64_t count = stored.size(0);
  const int64_t step = entries_per_step(count, dense.size(1), height);
  Tensor total =
      room_for(zeros({height, dense.size(1)}, dense.options()), {rows, columns, stored, dense});
  for (int64_t first = 0; first < count; first += step) {
    const auto part = [&](const Tensor& x) { return x.slice(0, first, first + step); };
    const Tensor terms = dense.index_select(0, part(columns)) * part(stored).unsqueeze(1);
    scattered(total, 0, spread_along(part(rows), terms.sizes(), 0), terms, TENON_COMBINE_SUM,
              in_place(total));
  }
  return total;
}

/// The elements of a times the transposed b at these coordinates, without the whole product.
Tensor sampled_product(const Tensor& rows, const Tensor& columns, const Tensor& a,
                       const Tensor& b) {
  const Widened wide(a.dtype());
  const int64_t count = rows.size(0);
  const int64_t step = entries_per_step(count, a.size(1), a.size(0));
  std::vector<Tensor> sums;
  for (int64_t first = 0; first < std::max<int64_t>(count, 1); first += step) {
    const auto chosen = [&](const Tensor& x, const Tensor& positions) {
      return wide(x.index_select(0, positions.slice(0, first, first + step)));
    };
    sums.push_back(sum(chosen(a, rows) * chosen(b, columns), 1));
  }
  return wide.narrowed(sums.size() == 1 ? sums[0] : cat(sums));
}

void sparse_product_shape(const Call& call, int64_t height, Inferred& result) {
  const Tensor& columns = call.in(1);
  const Tensor& dense = call.in(3);
  if (height < 0 || call.in(0).dim() != 1 || columns.dim() != 1 || dense.dim() != 2 ||
      call.in(2).sizes() != columns.sizes() ||
      (call.op.id == TENON_OP_COO_MATMUL && call.in(0).sizes() != columns.sizes())) {
    fail("{}: the shapes {}, {}, {} and {} are not those of a sparse and a dense matrix",
         call.op.name, call.in(0).sizes(), columns.sizes(), call.in(2).sizes(), dense.sizes());
  }
  if (columns.numel() != 0 && (height == 0 || dense.size(0) == 0)) {
    fail<IndexError>("{}: the sparse matrix has no elements, so every index is out of range",
                     call.op.name);
  }
  result.shapes[0] = Dims{height, dense.size(1)};
}

extern const Op csr_matmul_op;
extern const Op coo_matmul_op;

template <const Op& op>
Tensor rows_at(const Point& at) {
  return op.id == TENON_OP_COO_MATMUL ? at.in(0) : rows_from_offsets(at.in(0), at.in(1).size(0));
}

template <const Op& op>
constexpr Derivative kByValues{
    .reads = reads::in0 | reads::in1 | reads::in3,
    .vjp = [](const Point& at,
              const Tensor& v) { return sampled_product(rows_at<op>(at), at.in(1), v, at.in(3)); },
    .jvp = [](const Point& at,
              const Tensor& v) { return call(op, {at.in(0), at.in(1), v, at.in(3)}, at.attrs()); },
};

template <const Op& op>
constexpr Derivative kByDense{
    .reads = reads::in0 | reads::in1 | reads::in2,
    .vjp =
        [](const Point& at, const Tensor& v) {
          return call(coo_matmul_op, {at.in(1), rows_at<op>(at), at.in(2), v},
                      {at.input_shape()[0]});
        },
    .jvp = [](const Point& at,
              const Tensor& v) { return call(op, {at.in(0), at.in(1), at.in(2), v}, at.attrs()); },
};

const Op csr_matmul_op({
    .signature = "csr_matmul(offsets: int64, columns: int64, values, dense) -> out",
    .id = 103,
    .doc = "A sparse matrix times dense [k, n]: out[i] is the sum, in any order, of values[e] * "
           "dense[columns[e]] for e from offsets[i] up to offsets[i + 1]. Offsets are [m + 1], "
           "columns and values [entries], and the output [m, n]. Columns may come in any order, "
           "and repeat. One outside 0 to k - 1 is TENON_BAD_INDEX, and so are offsets that do not "
           "start at 0, fall, or do not end at `entries`.",
    .dtypes = dtypes::number,
    .accuracy = Accuracy::accumulated,
    .autocast = AutocastClass::lower,
    .shape = [](const Call& call,
                Inferred& result) { sparse_product_shape(call, call.in(0).numel() - 1, result); },
    .decompose = [](const Call& call) -> Results {
      const Tensor& offsets = call.in(0);
      const int64_t count = call.in(1).size(0);
      const Tensor is_valid = all(offsets.slice(0, 1) >= offsets.slice(0, 0, -1)) &
                              (offsets[0] == 0) & (offsets[-1] == count);
      check_range(is_valid.to(kInt64) - 1, 1);
      return product_by_entries(rows_from_offsets(offsets, count), call.in(1), call.in(2),
                                call.in(3), offsets.size(0) - 1);
    },
    .derivatives = {{{}, {}, kByValues<csr_matmul_op>, kByDense<csr_matmul_op>}},
    .samples = "[6]:offsets(11) [11]:index(7) [11] [7,3]\n"
               "[10]:offsets(5) [5]:index(4) [5] [4,1]\n"
               "[4]:offsets(29) [29]:index(9) [29] [9,19]\n"
               "[3]:offsets(0) [0]:index(4) [0] [4,2]",
});

const Op coo_matmul_op({
    .signature = "coo_matmul(rows: int64, columns: int64, values, dense; height: int) -> out",
    .id = 104,
    .doc = "A sparse matrix times dense [k, n]: out[i] is the sum, in any order, of values[e] * "
           "dense[columns[e]] for each e whose rows[e] is i. The first three are [entries], and "
           "the output is [height, n]. Entries may come in any order, and repeat. A row or a "
           "column that does not exist is TENON_BAD_INDEX.",
    .dtypes = dtypes::number,
    .accuracy = Accuracy::accumulated,
    .autocast = AutocastClass::lower,
    .shape = [](const Call& call,
                Inferred& result) { sparse_product_shape(call, call.integer(0), result); },
    .decompose = [](const Call& call) -> Results {
      return product_by_entries(call.in(0), call.in(1), call.in(2), call.in(3), call.integer(0));
    },
    .derivatives = {{{}, {}, kByValues<coo_matmul_op>, kByDense<coo_matmul_op>}},
    .samples = "[11]:index(5) [11]:index(7) [11] [7,3] height=5\n"
               "[5]:index(9) [5]:index(4) [5] [4,1] height=9\n"
               "[29]:index(3) [29]:index(9) [29] [9,19] height=3\n"
               "[0]:index(3) [0]:index(4) [0] [4,2] height=3",
});

/// The sparse matrix, or its transpose, times a dense one.
Tensor times_matrix(const Tensor& sparse, bool transposed, const Tensor& dense) {
  const SparseParts& parts = parts_of(sparse);
  const bool is_csr = sparse.is_sparse_csr();
  if (is_csr && !transposed) {
    return call(csr_matmul_op, {parts.offsets, parts.indices, parts.values, dense});
  }
  const Tensor rows = is_csr ? rows_from_offsets(parts.offsets, _nnz(sparse)) : parts.indices[0];
  const Tensor columns = is_csr ? parts.indices : parts.indices[1];
  return transposed ? call(coo_matmul_op, {columns, rows, parts.values, dense}, {sparse.size(1)})
                    : call(coo_matmul_op, {rows, columns, parts.values, dense}, {sparse.size(0)});
}

void check_factors(std::string_view op, const Tensor& a, const Tensor& b) {
  if (!is_strided(a) && !is_strided(b)) {
    fail("{}: cannot multiply two sparse tensors. Use to_dense() on one.", op);
  }
  const Tensor& sparse = is_strided(a) ? b : a;
  if (sparse.dim() != 2 || dense_dim(sparse) != 0 || a.dim() == 0 || b.dim() == 0) {
    fail(
        "{}: cannot multiply {} by {}: the sparse one must be a matrix without dense dimensions, "
        "and the other needs a dimension",
        op, a.sizes(), b.sizes());
  }
  if (const int64_t inner = b.size(std::max<int64_t>(b.dim() - 2, 0)); a.size(-1) != inner) {
    fail("{}: cannot multiply {} by {}: the inner sizes {} and {} differ", op, a.sizes(), b.sizes(),
         a.size(-1), inner);
  }
  if (a.dtype() != b.dtype() && !is_on(kAutocastLayer)) {
    fail<TypeError>("{}: one operand is {} and the other {}; convert one with {}", op, a.dtype(),
                    b.dtype(), converter_for({a.dtype(), b.dtype()}));
  }
}

}  // namespace

Tensor detail::sparse_product(std::string_view op, const Tensor& a, const Tensor& b, Out out) {
  check_factors(op, a, b);
  const bool on_right = is_strided(a);
  const Tensor& sparse = on_right ? b : a;
  const Tensor dense = kept_from(out, on_right ? a : b);
  if (!on_right && dense.dim() == 2) {
    return deliver(op, times_matrix(sparse, false, dense), out);
  }
  // The dimension that is summed over goes first, and all others become columns.
  const int64_t inner = on_right ? dense.dim() - 1 : std::max<int64_t>(dense.dim() - 2, 0);
  const Tensor moved = dense.movedim(inner, 0);
  const Tensor result = times_matrix(
      sparse, on_right, moved.reshape({moved.size(0), product(moved.sizes().slice(1))}));
  const Dims shape = Dims(moved.sizes()).with(0, result.size(0));
  return deliver(op, result.reshape(shape).movedim(0, inner).contiguous(), out);
}

/// mm, with each row's terms combined by "sum", "mean", "amax" or "amin". A row without entries
/// gives zeros. Any but "sum" needs a sparse matrix on the left.
/// @op functional sparse
Tensor sparse_mm(const Tensor& sparse, const Tensor& dense, std::string_view reduce /*= "sum"*/) {
  if (reduce == "sum") {
    return mm(sparse, dense);
  }
  if (reduce != "mean" && reduce != "amax" && reduce != "amin") {
    fail(R"(sparse.mm: reduce is "{}"; expected "sum", "mean", "amax" or "amin")", reduce);
  }
  if (is_strided(sparse) || dense.dim() != 2) {
    fail(R"(sparse.mm: reduce="{}" needs a sparse matrix and then a dense one)", reduce);
  }
  check_factors("sparse.mm", sparse, dense);
  const Widened wide({sparse, dense});
  const SparseParts parts = parts_of(as_coo(coalesce(sparse)));
  const Tensor terms =
      wide(dense.index_select(0, parts.indices[1])) * wide(parts.values).unsqueeze(1);
  return wide.narrowed(scatter_reduce(zeros({sparse.size(0), dense.size(1)}, terms.options()), 0,
                                      spread_along(parts.indices[0], terms.sizes(), 0), terms,
                                      reduce, /*include_self=*/false));
}

}  // namespace tenon
