// Between layouts, dtypes, devices and orders of dimensions. Each result has values of its own.
#include "sparse/entries.hpp"

namespace tenon {
namespace {

/// `made`, which may show the values of `source`, with a copy of them if it does.
Tensor apart_from(const Tensor& source, const Tensor& made) {
  const Tensor& stored = parts_of(made).values;
  return stored.is_same(parts_of(source).values) ? with_values(made, stored.clone()) : made;
}

}  // namespace

Tensor detail::sparse_converted(const Tensor& x, Device device, DType dtype, bool non_blocking) {
  // Two halves make an integer 1, and two trues a float 1.
  const bool commutes = dtype == x.dtype() || (x.is_floating_point() && is_floating_point(dtype));
  const SparseParts parts = parts_of(commutes ? x : coalesce(x));
  const auto moved = [&](const Tensor& index) {
    return index.defined() ? index.to(device, {}, non_blocking) : index;
  };
  return make_sparse(x.sizes(),
                     {.offsets = moved(parts.offsets),
                      .indices = moved(parts.indices),
                      .values = parts.values.to(device, dtype, non_blocking, /*copy=*/true),
                      .coalesced = parts.coalesced});
}

Tensor detail::sparse_permuted(std::string_view op, const Tensor& x, IntArrayRef order) {
  const int64_t count = sparse_dim(x);
  Dims sizes;
  Dims of_values = {0};
  for (int64_t d = 0; d < x.dim(); ++d) {
    if ((d < count) != (order[d] < count)) {
      fail("{}: dimensions {} and {} cannot change places, as one is sparse and one dense", op, d,
           order[d]);
    }
    sizes.push_back(x.sizes()[order[d]]);
    if (d >= count) {
      of_values.push_back(order[d] - count + 1);
    }
  }
  const bool keeps_indices = std::ranges::is_sorted(order.slice(0, count));
  SparseParts parts = parts_of(keeps_indices ? x : as_coo(x));
  parts.values = parts.values.permute(of_values).clone(MemoryFormat::Contiguous);
  if (keeps_indices) {
    return make_sparse(sizes, std::move(parts));
  }
  std::vector<Tensor> coordinates;
  for (const int64_t dim : order.slice(0, count)) {
    coordinates.push_back(parts.indices[dim]);
  }
  return make_coo(sizes, stack(coordinates), parts.values, false);
}

/// A sparse tensor as a strided one, and any other as it is.
/// @op method_only sparse
Tensor to_dense(const Tensor& self) {
  if (is_strided(self)) {
    return self;
  }
  checked_numel(self.sizes());
  const SparseParts parts = parts_of(as_coo(self));
  const IntArrayRef sizes = self.sizes().slice(0, sparse_dim(self));
  return in_shape(
      slices_summed_at(product(sizes), linear_positions(parts.indices, sizes), parts.values),
      self.sizes());
}

/// As a COO tensor with so many sparse dimensions, of the slices that are not all zero. Waits for
/// the current stream.
/// @op method_only sparse sized_by=self
Tensor to_sparse(const Tensor& self, int64_t sparse_dim) {
  if (!is_strided(self)) {
    if (sparse_dim != self.sparse_dim()) {
      fail("to_sparse: this tensor has {} sparse dimensions, which cannot become {}",
           self.sparse_dim(), sparse_dim);
    }
    return self.is_sparse() ? self : apart_from(self, as_coo(self));
  }
  if (sparse_dim < std::min<int64_t>(self.dim(), 1) || sparse_dim > self.dim()) {
    fail("to_sparse: the shape {} cannot have {} sparse dimensions", self.sizes(), sparse_dim);
  }
  if (is_carried(self.dtype())) {
    fail<TypeError>("to_sparse: a sparse tensor cannot hold {}", self.dtype());
  }
  refuse_batched("to_sparse", self);
  const IntArrayRef sizes = self.sizes().slice(0, sparse_dim);
  Dims shape = self.sizes().slice(sparse_dim);
  const Tensor is_kept = any((self != 0).reshape({product(sizes), product(shape)}), 1);
  const Tensor coordinates = nonzero(is_kept.view(sizes)).t().contiguous();
  shape.insert(0, product(sizes));
  return make_coo(self.sizes(), coordinates,
                  self.reshape(shape).index_select(0, linear_positions(coordinates, sizes)), true);
}

/// As a COO tensor: itself, if it is one.
/// @op method_only sparse sized_by=self alias=to_sparse_coo
Tensor to_sparse(const Tensor& self) {
  return to_sparse(self, is_strided(self) ? self.dim() : sparse_dim(self));
}

/// A matrix as a CSR tensor: itself, if it is one. Waits for the current stream.
/// @op method_only sparse sized_by=self
Tensor to_sparse_csr(const Tensor& self) {
  if (self.dim() != 2 || (self.is_sparse() && dense_dim(self) != 0)) {
    fail("to_sparse_csr: expected a matrix without dense dimensions, not the shape {}",
         self.sizes());
  }
  if (is_strided(self)) {
    return as_csr(to_sparse(self));
  }
  return self.is_sparse_csr() ? self : apart_from(self, as_csr(coalesce(self)));
}

}  // namespace tenon
