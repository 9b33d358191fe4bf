// Elementwise arithmetic and sums with a sparse operand, and where their results go.
#include "dispatch/outputs.hpp"
#include "sparse/entries.hpp"

namespace tenon {
namespace {

bool is_scalar(const Tensor& x) { return x.dim() == 0 && is_strided(x); }

/// Its values have a dimension, and so would promote differently if it has none itself.
Tensor promoted(const Tensor& x, DType dtype) {
  return is_strided(x) || x.dtype() == dtype ? x : x.to(dtype);
}

void expect_alike(std::string_view op, const Tensor& a, const Tensor& b) {
  if (a.sizes() != b.sizes()) {
    fail("{}: sparse tensors do not broadcast, and the shapes {} and {} differ", op, a.sizes(),
         b.sizes());
  }
  if (sparse_dim(a) != sparse_dim(b)) {
    fail("{}: one operand has {} sparse dimensions, and the other {}", op, sparse_dim(a),
         sparse_dim(b));
  }
  if (a.device() != b.device()) {
    fail("{}: one operand is on {} and another on {}. Move one with to().", op, a.device().str(),
         b.device().str());
  }
}

/// Its values: a copy, if a derivative may need them after `out` has overwritten them.
Tensor values_kept_from(Out out, const Tensor& sparse) {
  const Tensor& stored = parts_of(sparse).values;
  return out && out.tensor->defined() && !is_strided(*out.tensor)
             ? kept_from(parts_of(*out.tensor).values, stored)
             : stored;
}

void expect_strided_output(std::string_view op, Out out) {
  if (out && !is_strided(*out.tensor)) {
    fail("{}: the result is strided, and cannot be stored in a sparse tensor", op);
  }
}

/// The elements of `dense`, broadcast to the sparse tensor's shape, at its entries.
Tensor at_entries(const Tensor& dense, const Tensor& sparse) {
  if (broadcast_shapes("mul", dense.sizes(), sparse.sizes()) != sparse.sizes()) {
    fail("mul: sparse tensors do not broadcast, and one of the shape {} would have to, to meet {}",
         sparse.sizes(), dense.sizes());
  }
  // What is repeated is read once, so that neither a copy nor a gradient has the whole shape.
  Tensor own = dense;
  for (int64_t d = 0; d < dense.dim() && !dense.requires_grad(); ++d) {
    own = dense.stride(d) == 0 && dense.size(d) > 1 ? own.narrow(d, 0, 1) : own;
  }
  Dims sizes(sparse.dim() - own.dim(), 1);
  sizes.append(own.sizes());
  const IntArrayRef indexed = IntArrayRef(sizes).slice(0, sparse_dim(sparse));
  Dims shape = IntArrayRef(sizes).slice(indexed.size());
  shape.insert(0, product(indexed));
  return own.reshape(shape).index_select(
      0, linear_positions(parts_of(as_coo(sparse)).indices, indexed));
}

/// The product of two coalesced COO tensors, at the coordinates that both have.
Tensor common_product(const Tensor& a, const Tensor& b) {
  const SparseParts& left = parts_of(a);
  const SparseParts& right = parts_of(b);
  Tensor in_left = empty({0}, left.indices.options());
  Tensor in_right = in_left;
  if (_nnz(a) != 0 && _nnz(b) != 0) {
    const SortedEntries sorted(cat({left.indices, right.indices}, 1),
                               a.sizes().slice(0, sparse_dim(a)));
    const Tensor seconds = nonzero_positions(~sorted.is_first);
    in_left = sorted.order.gather(0, seconds - 1);
    in_right = sorted.order.gather(0, seconds) - _nnz(a);
  }
  return make_coo(a.sizes(), left.indices.index_select(1, in_left),
                  left.values.index_select(0, in_left) * right.values.index_select(0, in_right),
                  true);
}

Tensor deliver_to_sparse(std::string_view op, const Tensor& result, Out out) {
  const Tensor& target = *out.tensor;
  if (is_strided(result)) {
    expect_strided_output(op, out);
  }
  if (target.layout() != result.layout()) {
    fail("{}: the result is a sparse {} tensor, so the output must be one too", op,
         result.is_sparse() ? "COO" : "CSR");
  }
  const Tensor& stored = parts_of(target).values;
  check_output(op, stored, *impl(result).device, result.dtype(), stored.sizes(), false);
  if (target.sizes() != result.sizes() && !(out.resizes && _nnz(target) == 0)) {
    fail("{}: the result has the shape {}, and the output {}", op, result.sizes(), target.sizes());
  }
  if (have_same_indices(target, result)) {
    stored.copy_(parts_of(result).values);
    if (is_coalesced(result) && !is_coalesced(target)) {
      rebind_sparse(target, with_values(result, stored));
    }
    return {};
  }
  if (target.requires_grad() && (target.is_leaf() || !is_on(kAutogradLayer))) {
    fail(
        "{}: this would change which entries a tensor that requires grad stores. Use the op that "
        "does not work in place, or coalesce() it before it requires grad.",
        op);
  }
  if (!std::ranges::all_of(batch_of(parts_of(result).values), [&](const BatchDim& dim) {
        return find_level(batch_of(stored), dim.level) != nullptr;
      })) {
    fail("vmap: {} cannot write batched values into a sparse tensor that is not batched", op);
  }
  rebind_sparse(target, result.to(target.dtype()));
  return {};
}

const bool delivers_sparse = (deliver_sparse = deliver_to_sparse) != nullptr;

}  // namespace

Tensor detail::sparse_combined(std::string_view op, Combine combine, const Tensor& a,
                               const Tensor& b, Scalar alpha, Out out) {
  if (is_strided(a) || is_strided(b)) {
    const Tensor& dense = is_strided(a) ? a : b;
    if (broadcast_shapes(op, a.sizes(), b.sizes()) != dense.sizes()) {
      fail(
          "{}: {} would fill in every element of the sparse tensor. Use to_dense(), or work on "
          "its values().",
          op, is_number(dense) ? "a number" : fmt::format("broadcasting {}", dense.sizes()));
    }
    expect_strided_output(op, out);
    return combine(to_dense(a), to_dense(b), alpha, out);
  }
  expect_alike(op, a, b);
  const DType dtype = result_type({a, b});
  const Tensor x = promoted(a, dtype);
  const Tensor y = promoted(b, dtype);
  if (have_same_indices(x, y)) {
    return deliver(op, with_values(x, combine(parts_of(x).values, parts_of(y).values, alpha, {})),
                   out);
  }
  const SparseParts left = parts_of(as_coo(x));
  const SparseParts right = parts_of(as_coo(y));
  const Tensor terms = combine(zeros({}, y.options()), right.values, alpha, {});
  const Tensor both =
      make_coo(a.sizes(), cat({left.indices, right.indices}, 1), cat({left.values, terms}), false);
  return deliver(op, in_layout_of(a, coalesce(both)), out);
}

Tensor detail::sparse_negated(const Tensor& x, Out out) {
  return deliver("neg", with_values(x, -parts_of(x).values), out);
}

Tensor detail::sparse_multiplied(const Tensor& a, const Tensor& b, Out out) {
  if (is_strided(a)) {
    return sparse_multiplied(b, a, out);
  }
  const DType dtype = result_type({a, b});
  const Tensor x = promoted(a, dtype);
  if (is_strided(b)) {
    const Tensor factor = is_scalar(b) ? b : at_entries(b, x);
    return deliver("mul", with_values(x, values_kept_from(out, x) * factor), out);
  }
  expect_alike("mul", a, b);
  const Tensor left = coalesce(x);
  const Tensor right = coalesce(promoted(b, dtype));
  return deliver("mul",
                 have_same_indices(left, right)
                     ? with_values(left, values_kept_from(out, left) * values_kept_from(out, right))
                     : in_layout_of(a, common_product(as_coo(left), as_coo(right))),
                 out);
}

Tensor detail::sparse_divided(std::string_view op, const Tensor& a, const Tensor& b,
                              std::optional<std::string_view> rounding_mode, Out out) {
  if (!is_strided(b)) {
    fail("{}: the divisor cannot be sparse, as every element that it does not store is a zero", op);
  }
  if (!is_scalar(b)) {
    fail(
        "{}: a sparse tensor can be divided only by a scalar, not by a dense tensor of the shape "
        "{}: a zero in that would make NaN of an element that is not stored",
        op, b.sizes());
  }
  // Rounded quotients of duplicates would not add up to the quotient of their sum.
  const Tensor x = promoted(coalesce(a), result_type({a, b}));
  return deliver(op, with_values(x, div(values_kept_from(out, x), b, rounding_mode)), out);
}

Tensor detail::sparse_summed(const Tensor& x, IntArrayRef dims, bool keepdim,
                             std::optional<DType> dtype, Out out) {
  const uint32_t named = dims.empty() ? UINT32_MAX : dim_mask("sum", dims, x.dim());
  const DType wanted = dtype.value_or(x.is_floating_point() ? x.dtype() : kInt64);
  const SparseParts parts = parts_of(as_coo(promoted(x, wanted)));
  const int64_t count = sparse_dim(x);
  Dims sizes;
  Dims of_values;
  std::vector<Tensor> coordinates;
  for (int64_t d = 0; d < x.dim(); ++d) {
    const bool is_summed = (named >> d & 1) != 0;
    if (!is_summed || keepdim) {
      sizes.push_back(is_summed ? 1 : x.sizes()[d]);
      if (d < count) {
        coordinates.push_back(is_summed ? zeros_like(parts.indices[d]) : parts.indices[d]);
      }
    }
    if (is_summed && d >= count) {
      of_values.push_back(d - count + 1);
    }
  }
  if (coordinates.empty()) {
    of_values.push_back(0);
    return deliver("sum", in_shape(sum(parts.values, of_values, false, wanted), sizes), out);
  }
  const Widened wide(wanted);
  const Tensor stored = of_values.empty()
                            ? parts.values.to(widened(wanted), false, /*copy=*/true)
                            : sum(wide(parts.values), of_values, keepdim, widened(wanted));
  const Tensor total = wide.narrowed(coalesce(make_coo(sizes, stack(coordinates), stored, false)));
  return deliver("sum", total.dim() == 2 ? in_layout_of(x, total) : total, out);
}

}  // namespace tenon
