#include "sparse/entries.hpp"

namespace tenon {
namespace {

/// Keys that order the entries, the least significant first.
std::vector<Tensor> sort_keys(const Tensor& coordinates, IntArrayRef sizes) {
  const bool narrow_device =
      (impl(coordinates).device->info.numerics & TENON_NUMERICS_NARROW_INT64) != 0;
  if (!narrow_device || product(sizes) <= INT32_MAX) {
    return {linear_positions(coordinates, sizes)};
  }
  std::vector<Tensor> keys = unbind(coordinates);
  std::ranges::reverse(keys);
  return keys;
}

}  // namespace

Tensor detail::make_coo(IntArrayRef sizes, Tensor coordinates, Tensor stored, bool coalesced) {
  const bool too_few_to_differ = stored.size(0) < 2;
  return make_sparse(sizes, {.indices = std::move(coordinates),
                             .values = std::move(stored),
                             .coalesced = coalesced || too_few_to_differ});
}

Tensor detail::rows_from_offsets(const Tensor& offsets, int64_t count) {
  const Tensor ends = offsets.slice(0, 1);
  const Tensor ending = summed_at({count + 1}, 0, ends, ones({}, ends.options()).expand_as(ends));
  return cumsum(ending.narrow(0, 0, count), 0);
}

Tensor detail::as_coo(const Tensor& sparse) {
  if (sparse.is_sparse()) {
    return sparse;
  }
  const SparseParts& parts = parts_of(sparse);
  const Tensor rows = rows_from_offsets(parts.offsets, parts.indices.numel());
  return make_coo(sparse.sizes(), stack({rows, parts.indices}), parts.values, true);
}

Tensor detail::as_csr(const Tensor& coalesced) {
  const SparseParts& parts = parts_of(coalesced);
  const Tensor next_rows = parts.indices[0] + 1;
  const Tensor counts = summed_at({checked_numel(coalesced.size(0)) + 1}, 0, next_rows,
                                  ones({}, next_rows.options()).expand_as(next_rows));
  return make_sparse(coalesced.sizes(), {.offsets = cumsum(counts, 0),
                                         .indices = parts.indices[1].clone(),
                                         .values = parts.values,
                                         .coalesced = true});
}

Tensor detail::linear_positions(const Tensor& coordinates, IntArrayRef sizes) {
  Tensor positions;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (sizes[d] != 1) {
      positions = positions.defined() ? add(coordinates[d], positions, sizes[d]) : coordinates[d];
    }
  }
  return positions.defined() ? positions : zeros({coordinates.size(1)}, coordinates.options());
}

Tensor detail::slices_summed_at(int64_t count, const Tensor& positions, const Tensor& slices) {
  Tensor total = room_for(zeros(Dims(slices.sizes()).with(0, count), slices.options()), {slices});
  scattered(total, 0, spread_along(positions, slices.sizes(), 0), slices,
            combiner_for(slices.dtype(), TENON_COMBINE_SUM), in_place(total));
  return total;
}

SortedEntries::SortedEntries(const Tensor& coordinates, IntArrayRef sizes) {
  const std::vector<Tensor> keys = sort_keys(coordinates, sizes);
  const bool is_in_order =
      keys.size() == 1 && all(keys[0].slice(0, 1) >= keys[0].slice(0, 0, -1)).item<bool>();
  order = is_in_order ? arange(coordinates.size(1), coordinates.options())
                      : argsort(keys[0], 0, false, /*stable=*/true);
  for (size_t i = 1; i < keys.size(); ++i) {
    order = order.gather(0, argsort(keys[i].gather(0, order), 0, false, /*stable=*/true));
  }
  is_first = zeros(order.sizes(), order.options().dtype(kBool));
  is_first[0].fill_(true);
  for (const Tensor& key : keys) {
    const Tensor sorted = key.gather(0, order);
    is_first.slice(0, 1).bitwise_or_(sorted.slice(0, 1) != sorted.slice(0, 0, -1));
  }
}

bool detail::have_same_indices(const Tensor& a, const Tensor& b) {
  if (is_strided(a) || a.layout() != b.layout() || a.sizes() != b.sizes() ||
      a.device() != b.device()) {
    return false;
  }
  const auto agree = [](const Tensor& x, const Tensor& y) { return x.is_same(y) || equal(x, y); };
  return agree(parts_of(a).indices, parts_of(b).indices) &&
         agree(parts_of(a).offsets, parts_of(b).offsets);
}

Tensor detail::gradient_from_values(const Tensor& sparse, const Tensor& of_values) {
  if (!of_values.defined()) {
    return {};
  }
  const SparseParts& parts = parts_of(sparse);
  if (parts.coalesced) {
    return with_values(sparse, alias(of_values));
  }
  // Each duplicate has the whole gradient of its element, so one of them stands for all.
  const SortedEntries sorted(parts.indices, sparse.sizes().slice(0, parts.indices.size(0)));
  const Tensor chosen = sorted.order.gather(0, nonzero_positions(sorted.is_first));
  return make_coo(sparse.sizes(), parts.indices.index_select(1, chosen),
                  of_values.index_select(0, chosen), true);
}

/// A COO tensor with its entries in row-major order and duplicates summed: itself, if it is known
/// to be so. Waits for the current stream.
/// @op method_only sparse
Tensor coalesce(const Tensor& self) {
  if (is_strided(self)) {
    fail("coalesce: expected a sparse tensor, not a strided one");
  }
  const SparseParts& parts = parts_of(self);
  if (parts.coalesced) {
    return self;
  }
  const SortedEntries sorted(parts.indices, self.sizes().slice(0, parts.indices.size(0)));
  const Tensor firsts = sorted.order.gather(0, nonzero_positions(sorted.is_first));
  Tensor stored = parts.values.index_select(0, sorted.order);
  if (firsts.numel() < sorted.order.numel()) {
    stored = slices_summed_at(firsts.numel(), cumsum(sorted.is_first, 0) - 1, stored);
  }
  return make_coo(self.sizes(), parts.indices.index_select(1, firsts), std::move(stored), true);
}

}  // namespace tenon
