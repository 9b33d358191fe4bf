// Cutting a tensor into views along one dimension.
#include <numeric>

#include "ops/lists.hpp"

namespace tenon {
namespace {

/// Appends a piece of each size, from the start of `dim` on.
void cut(const Tensor& x, int64_t dim, IntArrayRef sizes, std::vector<Tensor>& pieces) {
  // A view's gradient is as large as what it was cut from, so n pieces cut from the whole would
  // cost backward n times the whole. Cut in groups, they cost log n times.
  constexpr size_t kGroups = 4;
  const bool in_groups = sizes.size() > kGroups && x.requires_grad();
  const size_t per_group = in_groups ? (sizes.size() + kGroups - 1) / kGroups : 1;
  int64_t start = 0;
  for (size_t i = 0; i < sizes.size(); i += per_group) {
    const IntArrayRef group = sizes.slice(i, std::min(per_group, sizes.size() - i));
    const int64_t length = std::accumulate(group.begin(), group.end(), int64_t{0});
    Tensor part = x.narrow(dim, start, length);
    if (group.size() == 1) {
      pieces.push_back(std::move(part));
    } else {
      cut(part, dim, group, pieces);
    }
    start += length;
  }
}

std::vector<Tensor> cut(const Tensor& x, int64_t dim, IntArrayRef sizes) {
  std::vector<Tensor> pieces;
  pieces.reserve(sizes.size());
  cut(x, dim, sizes, pieces);
  return pieces;
}

int64_t dim_to_cut(std::string_view op, const Tensor& x, int64_t dim, int64_t least_rank = 1) {
  if (x.dim() < least_rank) {
    fail("{}: expected {} or more dimensions, not the shape {}", op, least_rank, x.sizes());
  }
  return wrap_dim(op, dim, x.dim());
}

std::vector<Tensor> evenly(std::string_view op, const Tensor& x, int64_t sections, int64_t dim) {
  if (sections <= 0 || x.sizes()[dim] % sections != 0) {
    fail("{}: dimension {} of the shape {} does not divide into {} equal pieces", op, dim,
         x.sizes(), sections);
  }
  return tensor_split(x, sections, dim);
}

int64_t horizontal(const Tensor& x) { return dim_to_cut("hsplit", x, x.dim() == 1 ? 0 : 1); }

}  // namespace

/// Views of these sizes along `dim`, which they must add up to.
/// @op method view
std::vector<Tensor> split_with_sizes(const Tensor& self, IntArrayRef split_sizes,
                                     int64_t dim /*= 0*/) {
  dim = dim_to_cut("split", self, dim);
  int64_t left = self.sizes()[dim];
  for (const int64_t size : split_sizes) {
    left = size < 0 || size > left ? -1 : left - size;
  }
  if (left != 0) {
    fail("split: the sizes {} do not make up dimension {} of the shape {}", split_sizes, dim,
         self.sizes());
  }
  return cut(self, dim, split_sizes);
}

/// Views of one size along `dim`. The last may be smaller.
/// @op method view alias=unsafe_split
std::vector<Tensor> split(const Tensor& self, int64_t split_size_or_sections, int64_t dim /*= 0*/) {
  dim = dim_to_cut("split", self, dim);
  const int64_t whole = self.sizes()[dim];
  const int64_t size = split_size_or_sections;
  if (size < 0 || (size == 0 && whole != 0)) {
    fail("split: cannot cut dimension {} of the shape {} into pieces of size {}", dim, self.sizes(),
         size);
  }
  std::vector<int64_t> sizes(whole == 0 ? 0 : (whole - 1) / size, size);
  sizes.push_back(whole - std::ssize(sizes) * size);
  return cut(self, dim, sizes);
}

/// The same as split_with_sizes.
/// @op method view
std::vector<Tensor> split(const Tensor& self, IntArrayRef split_size_or_sections,
                          int64_t dim /*= 0*/) {
  return split_with_sizes(self, split_size_or_sections, dim);
}

/// At most `chunks` views of one size along `dim`. The last may be smaller.
/// @op method view alias=unsafe_chunk
std::vector<Tensor> chunk(const Tensor& self, int64_t chunks, int64_t dim /*= 0*/) {
  dim = dim_to_cut("chunk", self, dim);
  if (chunks <= 0) {
    fail("chunk: expected 1 or more chunks, not {}", chunks);
  }
  const int64_t whole = self.sizes()[dim];
  return whole == 0 ? tensor_split(self, chunks, dim) : split(self, (whole - 1) / chunks + 1, dim);
}

/// The view at each index of `dim`.
/// @op method view
std::vector<Tensor> unbind(const Tensor& self, int64_t dim /*= 0*/) {
  dim = existing_dim("unbind", self, dim);
  return each(cut(self, dim, std::vector<int64_t>(self.sizes()[dim], 1)),
              [&](const Tensor& piece) { return piece.squeeze(dim); });
}

/// So many views along `dim`. The first ones are larger by 1 if it does not divide evenly.
/// @op method view
std::vector<Tensor> tensor_split(const Tensor& self, int64_t sections, int64_t dim /*= 0*/) {
  dim = dim_to_cut("tensor_split", self, dim);
  if (sections <= 0) {
    fail("tensor_split: expected 1 or more sections, not {}", sections);
  }
  const int64_t whole = self.sizes()[dim];
  std::vector<int64_t> sizes(sections, whole / sections);
  std::fill_n(sizes.begin(), whole % sections, whole / sections + 1);
  return cut(self, dim, sizes);
}

/// The slices before, between and after `indices` along `dim`.
/// @op method view
std::vector<Tensor> tensor_split(const Tensor& self, IntArrayRef indices, int64_t dim /*= 0*/) {
  dim = dim_to_cut("tensor_split", self, dim);
  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t end : indices) {
    pieces.push_back(self.slice(dim, std::exchange(start, end), end));
  }
  pieces.push_back(self.slice(dim, start));
  return pieces;
}

/// Waits for the current stream.
/// @op method view
std::vector<Tensor> tensor_split(const Tensor& self, const Tensor& tensor_indices_or_sections,
                                 int64_t dim /*= 0*/) {
  const Tensor& given = tensor_indices_or_sections;
  if (given.dim() > 1 || given.dtype() != kInt64) {
    fail("tensor_split: expected int64 of at most one dimension, not {} {}", given.dtype(),
         given.sizes());
  }
  return given.dim() == 0 ? tensor_split(self, given.item<int64_t>(), dim)
                          : tensor_split(self, given.to_vector<int64_t>(), dim);
}

/// tensor_split along dimension 1, or the only one, which must divide evenly.
/// @op method view
std::vector<Tensor> hsplit(const Tensor& self, int64_t sections) {
  return evenly("hsplit", self, sections, horizontal(self));
}

/// @op method view
std::vector<Tensor> hsplit(const Tensor& self, IntArrayRef indices) {
  return tensor_split(self, indices, horizontal(self));
}

/// tensor_split along dimension 0, which must divide evenly.
/// @op method view
std::vector<Tensor> vsplit(const Tensor& self, int64_t sections) {
  return evenly("vsplit", self, sections, dim_to_cut("vsplit", self, 0, 2));
}

/// @op method view
std::vector<Tensor> vsplit(const Tensor& self, IntArrayRef indices) {
  return tensor_split(self, indices, dim_to_cut("vsplit", self, 0, 2));
}

/// tensor_split along dimension 2, which must divide evenly.
/// @op method view
std::vector<Tensor> dsplit(const Tensor& self, int64_t sections) {
  return evenly("dsplit", self, sections, dim_to_cut("dsplit", self, 2, 3));
}

/// @op method view
std::vector<Tensor> dsplit(const Tensor& self, IntArrayRef indices) {
  return tensor_split(self, indices, dim_to_cut("dsplit", self, 2, 3));
}

}  // namespace tenon
