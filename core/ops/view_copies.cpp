// For each view: a contiguous copy of it, and a copy of the whole with new values in it.
#include "ops/lists.hpp"

namespace tenon {
namespace {

Tensor copied(const Tensor& view) { return view.clone(MemoryFormat::Contiguous); }

/// A copy of `self` in which the part that `view_of` shows holds `src`.
template <class View>
Tensor with_part(std::string_view op, const Tensor& self, const Tensor& src, View view_of) {
  Tensor result = room_for(self.clone(), {src});
  const Tensor part = view_of(result);
  if (part.sizes() != src.sizes()) {
    fail("{}: src has the shape {}, and its place in {} the shape {}", op, src.sizes(),
         self.sizes(), part.sizes());
  }
  part.copy_(src);
  return result;
}

}  // namespace

/// @op out
Tensor alias_copy(const Tensor& self) { return copied(alias(self)); }

/// @op out
Tensor as_strided_copy(const Tensor& self, IntArrayRef size, IntArrayRef stride,
                       std::optional<int64_t> storage_offset /*= {}*/) {
  return copied(as_strided(self, size, stride, storage_offset));
}

/// @op out
Tensor diagonal_copy(const Tensor& self, int64_t offset /*= 0*/, int64_t dim1 /*= 0*/,
                     int64_t dim2 /*= 1*/) {
  return copied(diagonal(self, offset, dim1, dim2));
}

/// @op out
Tensor expand_copy(const Tensor& self, IntArrayRef size) { return copied(expand(self, size)); }

/// @op method out
Tensor narrow_copy(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  return copied(narrow(self, dim, start, length));
}

/// @op out
Tensor permute_copy(const Tensor& self, IntArrayRef dims) { return copied(permute(self, dims)); }

/// @op out
Tensor select_copy(const Tensor& self, int64_t dim, int64_t index) {
  return copied(select(self, dim, index));
}

/// @op out
Tensor slice_copy(const Tensor& self, int64_t dim /*= 0*/, std::optional<int64_t> start /*= {}*/,
                  std::optional<int64_t> end /*= {}*/, int64_t step /*= 1*/) {
  return copied(slice(self, dim, start, end, step));
}

/// @op out
Tensor squeeze_copy(const Tensor& self, IntArrayRef dim) { return copied(squeeze(self, dim)); }

/// @op out
Tensor squeeze_copy(const Tensor& self) { return copied(squeeze(self)); }

/// @op out
Tensor t_copy(const Tensor& self) { return copied(t(self)); }

/// @op out
Tensor transpose_copy(const Tensor& self, int64_t dim0, int64_t dim1) {
  return copied(transpose(self, dim0, dim1));
}

/// @op out
Tensor unfold_copy(const Tensor& self, int64_t dimension, int64_t size, int64_t step) {
  return copied(unfold(self, dimension, size, step));
}

/// @op out
Tensor unsqueeze_copy(const Tensor& self, int64_t dim) { return copied(unsqueeze(self, dim)); }

/// Unlike view, it takes any strides.
/// @op out
Tensor view_copy(const Tensor& self, IntArrayRef size) { return copied(reshape(self, size)); }

/// @op
std::vector<Tensor> split_copy(const Tensor& self, int64_t split_size, int64_t dim /*= 0*/) {
  return each(split(self, split_size, dim), copied);
}

/// @op
std::vector<Tensor> split_with_sizes_copy(const Tensor& self, IntArrayRef split_sizes,
                                          int64_t dim /*= 0*/) {
  return each(split_with_sizes(self, split_sizes, dim), copied);
}

/// @op
std::vector<Tensor> unbind_copy(const Tensor& self, int64_t dim /*= 0*/) {
  return each(unbind(self, dim), copied);
}

/// A copy in which the select view holds `src`.
/// @op method
/// @sample [3,4,2] [3,2] dim=1 index=-2
Tensor select_scatter(const Tensor& self, const Tensor& src, int64_t dim, int64_t index) {
  return with_part("select_scatter", self, src,
                   [&](const Tensor& x) { return select(x, dim, index); });
}

/// A copy in which the slice view holds `src`.
/// @op method
/// @sample [3,7] [3,3] dim=1 start=1 step=2
Tensor slice_scatter(const Tensor& self, const Tensor& src, int64_t dim /*= 0*/,
                     std::optional<int64_t> start /*= {}*/, std::optional<int64_t> end /*= {}*/,
                     int64_t step /*= 1*/) {
  return with_part("slice_scatter", self, src,
                   [&](const Tensor& x) { return slice(x, dim, start, end, step); });
}

/// A copy in which the diagonal view holds `src`.
/// @op method
/// @sample [3,4] [2] offset=2
Tensor diagonal_scatter(const Tensor& self, const Tensor& src, int64_t offset /*= 0*/,
                        int64_t dim1 /*= 0*/, int64_t dim2 /*= 1*/) {
  return with_part("diagonal_scatter", self, src,
                   [&](const Tensor& x) { return diagonal(x, offset, dim1, dim2); });
}

}  // namespace tenon
