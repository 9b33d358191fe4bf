// The entries of a sparse tensor: their coordinates, and their order.
#pragma once

#include "ops/forms.hpp"
#include "ops/positions.hpp"

namespace tenon::detail {

inline const SparseParts& parts_of(const Tensor& sparse) { return *impl(sparse).sparse; }

/// A COO tensor from parts that are known to fit.
Tensor make_coo(IntArrayRef sizes, Tensor coordinates, Tensor stored, bool coalesced);

/// A COO tensor itself, or one over a CSR tensor's own values.
Tensor as_coo(const Tensor& sparse);
/// A CSR tensor over a coalesced COO matrix's own values.
Tensor as_csr(const Tensor& coalesced);
/// A coalesced COO tensor in the layout of `model`.
inline Tensor in_layout_of(const Tensor& model, const Tensor& coalesced) {
  return model.is_sparse_csr() ? as_csr(coalesced) : coalesced;
}

/// The row of each of the `count` entries of a CSR matrix.
Tensor rows_from_offsets(const Tensor& offsets, int64_t count);

/// For coordinates [n, entries]: their row-major positions in `sizes`, of which there are n. A size
/// of 1 takes any coordinate, as in broadcasting.
Tensor linear_positions(const Tensor& coordinates, IntArrayRef sizes);

/// `count` slices of zeros, with each slice of `slices` added at its position.
Tensor slices_summed_at(int64_t count, const Tensor& positions, const Tensor& slices);

/// At least one entry, in row-major order. Those with equal coordinates keep theirs.
struct SortedEntries {
  SortedEntries(const Tensor& coordinates, IntArrayRef sizes);

  /// Which entry comes at each place.
  Tensor order;
  /// For each place, whether its coordinates differ from those before.
  Tensor is_first;
};

}  // namespace tenon::detail
