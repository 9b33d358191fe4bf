// Making sparse tensors from their parts, and looking at those.
#include "sparse/entries.hpp"

namespace tenon {
namespace {

/// Sparse shapes may be far larger than any that has memory.
void check_sparse_shape(std::string_view op, IntArrayRef size) {
  int64_t count = 1;
  for (const int64_t length : size) {
    if (length < 0) {
      fail("{}: the shape {} has a negative size", op, size);
    }
    if (__builtin_mul_overflow(count, std::max<int64_t>(length, 1), &count)) {
      fail("{}: the shape {} has more elements than int64 can count", op, size);
    }
  }
}

Tensor checked_index(std::string_view op, std::string_view name, const Tensor& index,
                     int64_t rank) {
  refuse_sparse(op, index);
  if (is_batched(index)) {
    fail("{}: vmap can batch the values of a sparse tensor, but not its {}", op, name);
  }
  if (index.dim() != rank) {
    fail("{}: {} must have {} dimensions, not the shape {}", op, name, rank, index.sizes());
  }
  if (index.numel() != 0 && !contains(dtypes::integer, index.dtype())) {
    fail<TypeError>("{}: {} must be integers, not {}", op, name, index.dtype());
  }
  return index.to(kInt64).detach();
}

void check_coordinates(std::string_view op, const Tensor& coordinates, int64_t dim, int64_t size) {
  if (coordinates.numel() == 0) {
    return;
  }
  for (const Tensor& extreme : {amin(coordinates), amax(coordinates)}) {
    if (const auto index = extreme.item<int64_t>(); index < 0 || index >= size) {
      fail<IndexError>("{}: index {} is out of range for dimension {}, of size {}", op, index, dim,
                       size);
    }
  }
}

/// The least size that holds them. One that none can hold is left to check_coordinates.
int64_t size_to_hold(const Tensor& coordinates) {
  return coordinates.numel() == 0
             ? 0
             : std::clamp<int64_t>(amax(coordinates).item<int64_t>(), -1, INT64_MAX - 1) + 1;
}

/// A handle of the sparse tensor's own, over the given memory unless the options ask for a copy.
Tensor values_to_store(std::string_view op, const Tensor& given, const TensorOptions& options) {
  refuse_sparse(op, given);
  const Tensor stored = given.to(options);
  return options.requires_grad() && !stored.requires_grad() ? stored.detach().requires_grad_()
                                                            : alias(stored);
}

const SparseParts& parts_in(std::string_view op, const Tensor& self, std::optional<Layout> layout) {
  if (is_strided(self)) {
    fail("{}: expected a sparse tensor, not a strided one", op);
  }
  if (layout && self.layout() != layout) {
    fail("{}: expected a {}", op,
         layout == kSparse ? "COO tensor, not a CSR one. Use to_sparse()."
                           : "CSR tensor, not a COO one. Use to_sparse_csr().");
  }
  return parts_of(self);
}

void expect_coalesced(std::string_view op, const SparseParts& parts) {
  if (!parts.coalesced) {
    fail("{0}: this tensor is not coalesced, so it may have duplicates. Use coalesce().{0}().", op);
  }
}

}  // namespace

/// A COO tensor with values[i] at the coordinates indices[:, i], and zero elsewhere. Duplicates add
/// up. Further dimensions of the values are dense. It shares the memory of both where it can, and
/// waits for the current stream to check the indices.
/// @op
Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, IntArrayRef size,
                         const TensorOptions& options /*= {}*/) {
  constexpr std::string_view kOp = "sparse_coo_tensor";
  check_sparse_shape(kOp, size);
  const Tensor coordinates = checked_index(kOp, "indices", indices, 2);
  const int64_t count = coordinates.size(0);
  if (values.dim() == 0 || values.size(0) != coordinates.size(1) || count > std::ssize(size) ||
      values.sizes().slice(1) != size.slice(count)) {
    fail(
        "{}: indices of the shape {} and values of the shape {} do not fit the size {}. Expected "
        "[sparse dimensions, entries] and [entries, the other sizes...].",
        kOp, indices.sizes(), values.sizes(), size);
  }
  for (int64_t d = 0; d < count; ++d) {
    check_coordinates(kOp, coordinates[d], d, size[d]);
  }
  const Tensor stored = values_to_store(kOp, values, options);
  return make_coo(size, coordinates.to(stored.device()), stored, false);
}

/// The same, of the least size that holds the indices.
/// @op
Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values,
                         const TensorOptions& options /*= {}*/) {
  const Tensor coordinates = checked_index("sparse_coo_tensor", "indices", indices, 2);
  Dims size;
  for (int64_t d = 0; d < coordinates.size(0); ++d) {
    size.push_back(size_to_hold(coordinates[d]));
  }
  size.append(values.dim() == 0 ? IntArrayRef() : values.sizes().slice(1));
  return sparse_coo_tensor(coordinates, values, size, options);
}

/// A COO tensor with no entries.
/// @op
Tensor sparse_coo_tensor(IntArrayRef size, const TensorOptions& options /*= {}*/) {
  const Tensor none = empty({0}, options.requires_grad(false));
  return sparse_coo_tensor(empty({std::ssize(size), 0}, none.options().dtype(kInt64)), none, size,
                           options);
}

/// A CSR matrix. Row i has the entries from crow_indices[i] up to crow_indices[i + 1], whose
/// columns must rise. It shares memory and waits as sparse_coo_tensor does.
/// @op
Tensor sparse_csr_tensor(const Tensor& crow_indices, const Tensor& col_indices,
                         const Tensor& values, IntArrayRef size,
                         const TensorOptions& options /*= {}*/) {
  constexpr std::string_view kOp = "sparse_csr_tensor";
  check_sparse_shape(kOp, size);
  const Tensor offsets = checked_index(kOp, "crow_indices", crow_indices, 1);
  const Tensor columns = checked_index(kOp, "col_indices", col_indices, 1).to(offsets.device());
  if (size.size() != 2 || offsets.numel() - 1 != size[0] || values.sizes() != columns.sizes()) {
    fail(
        "{}: the shapes {}, {} and {} do not fit the size {}. Expected [rows + 1], [entries] and "
        "[entries], for [rows, columns].",
        kOp, offsets.sizes(), columns.sizes(), values.sizes(), size);
  }
  const int64_t count = columns.numel();
  if (offsets[0].item<int64_t>() != 0 || offsets[-1].item<int64_t>() != count ||
      any(offsets.slice(0, 1) < offsets.slice(0, 0, -1)).item<bool>()) {
    fail<IndexError>("{}: crow_indices must start at 0, never fall, and end at the {} entries", kOp,
                     count);
  }
  check_coordinates(kOp, columns, 1, size[1]);
  const Tensor starts_row = zeros({count + 1}, offsets.options().dtype(kBool));
  const Tensor is_in_order = starts_row.index_fill(0, offsets, true).slice(0, 1, count) |
                             (columns.slice(0, 1) > columns.slice(0, 0, -1));
  if (!all(is_in_order).item<bool>()) {
    fail(
        "{}: the columns of each row must rise, without duplicates. sparse_coo_tensor takes "
        "entries in any order.",
        kOp);
  }
  const Tensor stored = values_to_store(kOp, values, options);
  return make_sparse(size, {.offsets = offsets.to(stored.device()),
                            .indices = columns.to(stored.device()),
                            .values = stored,
                            .coalesced = true});
}

/// The same, of the least size that holds the indices.
/// @op
Tensor sparse_csr_tensor(const Tensor& crow_indices, const Tensor& col_indices,
                         const Tensor& values, const TensorOptions& options /*= {}*/) {
  const Tensor columns = checked_index("sparse_csr_tensor", "col_indices", col_indices, 1);
  const int64_t rows = std::max<int64_t>(crow_indices.numel() - 1, 0);
  return sparse_csr_tensor(crow_indices, columns, values, {rows, size_to_hold(columns)}, options);
}

/// A view of the stored values of a CSR tensor, or of a coalesced COO one. Gradients flow through.
/// @op method_only view sparse
Tensor values(const Tensor& self) {
  const SparseParts& parts = parts_in("values", self, {});
  expect_coalesced("values", parts);
  return alias(parts.values);
}

/// The coordinates of a coalesced COO tensor's entries: [sparse dimensions, entries]. Like all
/// indices of a sparse tensor they are int64, and not to be written to.
/// @op method_only view sparse
Tensor indices(const Tensor& self) {
  const SparseParts& parts = parts_in("indices", self, kSparse);
  expect_coalesced("indices", parts);
  return parts.indices.detach();
}

// NOLINTBEGIN(readability-identifier-naming): PyTorch's names

/// The stored values as they are, coalesced or not, and without history.
/// @op method_only view sparse
Tensor _values(const Tensor& self) { return parts_in("_values", self, {}).values.detach(); }

/// A COO tensor's coordinates as they are, coalesced or not.
/// @op method_only view sparse
Tensor _indices(const Tensor& self) { return parts_in("_indices", self, kSparse).indices.detach(); }

/// How many entries it stores.
/// @op method_only sparse
int64_t _nnz(const Tensor& self) { return parts_in("_nnz", self, {}).values.size(0); }

// NOLINTEND(readability-identifier-naming)

/// Where the entries of each row of a CSR tensor start, and last their number.
/// @op method_only view sparse
Tensor crow_indices(const Tensor& self) {
  return parts_in("crow_indices", self, kSparseCsr).offsets.detach();
}

/// The column of each entry of a CSR tensor.
/// @op method_only view sparse
Tensor col_indices(const Tensor& self) {
  return parts_in("col_indices", self, kSparseCsr).indices.detach();
}

/// Whether its entries are known to be in row-major order, without duplicates.
/// @op method_only sparse
bool is_coalesced(const Tensor& self) { return parts_in("is_coalesced", self, {}).coalesced; }

/// How many of its last dimensions every entry has whole: all, for a strided tensor.
/// @op method_only sparse
int64_t dense_dim(const Tensor& self) {
  return is_strided(self) ? self.dim() : parts_of(self).values.dim() - 1;
}

/// How many of its first dimensions have indices.
/// @op method_only sparse
int64_t sparse_dim(const Tensor& self) { return self.dim() - dense_dim(self); }

}  // namespace tenon
