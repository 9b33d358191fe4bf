// Views that reorder dimensions or pick elements from them. No plugin is involved.
#include "ops/positions.hpp"

namespace tenon {
namespace {

void set_view(const Call& call, IntArrayRef sizes, IntArrayRef strides, int64_t shift = 0) {
  call.out() = make_view(call.in(0), sizes, strides, impl(call.in(0)).offset + shift);
}

extern const Op transpose_op;
extern const Op permute_op;
extern const Op slice_op;
extern const Op select_op;
extern const Op diagonal_op;
extern const Op unfold_op;

/// A view is linear, so its tangent is the same view of the input's tangent.
template <const Op& op>
Tensor same_view(const Point& at, const Tensor& v) {
  return call(op, {v}, at.attrs());
}

/// The gradient of a view of some of the elements: `v` there, and zero elsewhere.
template <const Op& op>
Tensor among_zeros(const Point& at, const Tensor& v) {
  Tensor gradient = empty_room_for(empty(at.input_shape(), v.options()), {v}).zero_();
  same_view<op>(at, gradient).copy_(v);
  return gradient;
}

const Op transpose_op({
    .signature = "transpose(x; dim0: int, dim1: int) -> out",
    .run =
        [](const Call& call) {
          Dims sizes = call.in(0).sizes();
          Dims strides = call.in(0).strides();
          if (!sizes.empty()) {
            std::swap(sizes[call.integer(0)], sizes[call.integer(1)]);
            std::swap(strides[call.integer(0)], strides[call.integer(1)]);
          }
          set_view(call, sizes, strides);
        },
    .derivatives = {{{.vjp = same_view<transpose_op>}}},
});

const Op permute_op({
    .signature = "permute(x; dims: ints) -> out",
    .run =
        [](const Call& call) {
          Dims sizes;
          Dims strides;
          for (const int64_t dim : call.list(0)) {
            sizes.push_back(call.in(0).sizes()[dim]);
            strides.push_back(call.in(0).strides()[dim]);
          }
          set_view(call, sizes, strides);
        },
    .derivatives = {{{
        .vjp =
            [](const Point& at, const Tensor& v) {
              Dims inverse(v.dim(), 0);
              for (int64_t d = 0; d < v.dim(); ++d) {
                inverse[at.list(0)[d]] = d;
              }
              return v.permute(inverse);
            },
        .jvp = same_view<permute_op>,
    }}},
});

const Op slice_op({
    .signature = "slice(x; dim: int, start: int, count: int, step: int) -> out",
    .run =
        [](const Call& call) {
          const Tensor& x = call.in(0);
          const int64_t dim = call.integer(0);
          const int64_t stride = x.strides()[dim];
          set_view(call, Dims(x.sizes()).with(dim, call.integer(2)),
                   Dims(x.strides()).with(dim, stride * call.integer(3)), stride * call.integer(1));
        },
    .derivatives = {{{.vjp = among_zeros<slice_op>, .jvp = same_view<slice_op>}}},
});

const Op select_op({
    .signature = "select(x; dim: int, index: int) -> out",
    .run =
        [](const Call& call) {
          Dims sizes = call.in(0).sizes();
          Dims strides = call.in(0).strides();
          const int64_t shift = call.in(0).strides()[call.integer(0)] * call.integer(1);
          sizes.erase(call.integer(0));
          strides.erase(call.integer(0));
          set_view(call, sizes, strides, shift);
        },
    .derivatives = {{{.vjp = among_zeros<select_op>, .jvp = same_view<select_op>}}},
});

const Op diagonal_op({
    .signature = "diagonal(x; offset: int, dim1: int, dim2: int) -> out",
    .run =
        [](const Call& call) {
          Dims sizes = call.in(0).sizes();
          Dims strides = call.in(0).strides();
          const int64_t rows = call.integer(1);
          const int64_t columns = call.integer(2);
          const int64_t offset = std::clamp(call.integer(0), -sizes[rows], sizes[columns]);
          const int64_t row = std::max<int64_t>(-offset, 0);
          const int64_t column = std::max<int64_t>(offset, 0);
          const int64_t length = std::min(sizes[rows] - row, sizes[columns] - column);
          const int64_t shift = length == 0 ? 0 : row * strides[rows] + column * strides[columns];
          const int64_t stride = strides[rows] + strides[columns];
          for (const int64_t dim : {std::max(rows, columns), std::min(rows, columns)}) {
            sizes.erase(dim);
            strides.erase(dim);
          }
          sizes.push_back(length);
          strides.push_back(stride);
          set_view(call, sizes, strides, shift);
        },
    .derivatives = {{{.vjp = among_zeros<diagonal_op>, .jvp = same_view<diagonal_op>}}},
});

const Op unfold_op({
    .signature = "unfold(x; dim: int, size: int, step: int) -> out",
    .run =
        [](const Call& call) {
          Dims sizes = call.in(0).sizes();
          Dims strides = call.in(0).strides();
          const int64_t dim = call.integer(0);
          sizes.push_back(call.integer(1));
          strides.push_back(strides[dim]);
          sizes[dim] = (sizes[dim] - call.integer(1)) / call.integer(2) + 1;
          strides[dim] *= call.integer(2);
          checked_numel(sizes);
          set_view(call, sizes, strides);
        },
    .derivatives = {{{
        .vjp =
            [](const Point& at, const Tensor& v) {
              const int64_t dim = at.integer(0);
              if (at.integer(2) >= at.integer(1)) {
                return among_zeros<unfold_op>(at, v);
              }
              const Tensor positions =
                  arange(at.input_shape()[dim], v.device()).unfold(0, at.integer(1), at.integer(2));
              const Tensor in_turn = v.movedim(-1, dim + 1).flatten(dim, dim + 1);
              return summed_at(at.input_shape(), dim, spread_along(positions, in_turn.sizes(), dim),
                               in_turn);
            },
        .jvp = same_view<unfold_op>,
    }}},
});

}  // namespace

Tensor detail::reversed(const Tensor& x, int64_t dim) {
  const int64_t size = x.sizes()[dim];
  return call(slice_op, {x}, {dim, std::max<int64_t>(size - 1, 0), size, -1});
}

/// A view with two dimensions swapped.
/// @op method view alias=swapdims sparse
/// @sample [2,3,4] dim0=0 dim1=-1
Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) {
  if (any_sparse(self)) [[unlikely]] {
    Dims order = first_dims(std::max<int64_t>(self.dim(), 1));
    std::swap(order[wrap_dim("transpose", dim0, self.dim())],
              order[wrap_dim("transpose", dim1, self.dim())]);
    return sparse_permuted("transpose", self, order);
  }
  return call(transpose_op, {self},
              {wrap_dim("transpose", dim0, self.dim()), wrap_dim("transpose", dim1, self.dim())});
}

/// The transposed view of a matrix.
/// @op method view sparse
Tensor t(const Tensor& self) {
  if (self.dim() > 2) {
    fail("t: expected at most 2 dimensions, not the shape {}. Use transpose().", self.sizes());
  }
  return transpose(self, 0, -1);
}

/// A view with the dimensions in this order.
/// @op method view sparse
/// @sample [2,3,4] dims=(2,0,1)
Tensor permute(const Tensor& self, IntArrayRef dims) {
  if (std::ssize(dims) != self.dim()) {
    fail("permute: {} is no order of {} dimensions", dims, self.dim());
  }
  dim_mask("permute", dims, self.dim());
  Dims order = dims;
  for (int64_t& dim : order) {
    dim = wrap_dim("permute", dim, self.dim());
  }
  return any_sparse(self) ? sparse_permuted("permute", self, order)
                          : call(permute_op, {self}, {Attr(order)});
}

/// The view self[start:end:step] in one dimension, with Python's rules for the bounds.
/// @op method view
/// @sample [4,7] dim=1 start=1 end=-1 step=2
/// @sample [4,7] dim=0 start=3 end=2
Tensor slice(const Tensor& self, int64_t dim /*= 0*/, std::optional<int64_t> start /*= {}*/,
             std::optional<int64_t> end /*= {}*/, int64_t step /*= 1*/) {
  dim = existing_dim("slice", self, dim);
  if (step <= 0) {
    fail("slice: the step is {}; expected 1 or more. Use flip() to reverse.", step);
  }
  const int64_t size = self.sizes()[dim];
  const auto bound = [&](int64_t given) {
    return std::clamp<int64_t>(given < 0 ? given + size : given, 0, size);
  };
  const int64_t first = bound(start.value_or(0));
  const int64_t length = bound(end.value_or(size)) - first;
  const int64_t count = length > 0 ? (length - 1) / step + 1 : 0;
  return call(slice_op, {self}, {dim, first, count, std::min(step, size + 1)});
}

/// The view of `length` elements from `start` in one dimension.
/// @op method view
Tensor narrow(const Tensor& self, int64_t dim, int64_t start, int64_t length) {
  dim = existing_dim("narrow", self, dim);
  const int64_t size = self.sizes()[dim];
  const int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    fail<IndexError>("narrow: {} elements from {} do not fit in dimension {}, of size {}", length,
                     start, dim, size);
  }
  return call(slice_op, {self}, {dim, first, length, 1});
}

/// @op method view
Tensor narrow(const Tensor& self, int64_t dim, const Tensor& start, int64_t length) {
  if (start.dim() != 0 || !contains(dtypes::integer, start.dtype())) {
    fail("narrow: the start must be one integer, not {} {}", start.dtype(), start.sizes());
  }
  return narrow(self, dim, start.item<int64_t>(), length);
}

/// The view at one index of a dimension, without that dimension.
/// @op method view
/// @sample [3,4,2] dim=1 index=-2
Tensor select(const Tensor& self, int64_t dim, int64_t index) {
  dim = existing_dim("select", self, dim);
  const int64_t size = self.sizes()[dim];
  if (index < -size || index >= size) {
    fail<IndexError>("select: index {} is out of range for dimension {}, of size {}", index, dim,
                     size);
  }
  return call(select_op, {self}, {dim, index < 0 ? index + size : index});
}

Tensor Tensor::operator[](int64_t index) const { return select(0, index); }

/// A view of the elements [i, i + offset] of two dimensions, as a new last dimension.
/// @op method view
/// @sample [3,4] offset=1
/// @sample [3,2,4] offset=-1 dim1=2 dim2=0
Tensor diagonal(const Tensor& self, int64_t offset /*= 0*/, int64_t dim1 /*= 0*/,
                int64_t dim2 /*= 1*/) {
  const int64_t rows = existing_dim("diagonal", self, dim1);
  const int64_t columns = existing_dim("diagonal", self, dim2);
  if (rows == columns) {
    fail("diagonal: {} and {} are the same dimension of the shape {}", dim1, dim2, self.sizes());
  }
  return call(diagonal_op, {self}, {offset, rows, columns});
}

/// A view of the windows along a dimension. A new last dimension runs through each.
/// @op method_only view
/// @sample [2,7] dimension=1 size=3 step=2
/// @sample [7,2] dimension=0 size=2 step=3
Tensor unfold(const Tensor& self, int64_t dimension, int64_t size, int64_t step) {
  const int64_t dim = wrap_dim("unfold", dimension, self.dim());
  const int64_t length = self.dim() == 0 ? 1 : self.sizes()[dim];
  if (size < 0 || size > length || step <= 0) {
    fail("unfold: dimension {} of the shape {} has no windows of size {} at steps of {}", dim,
         self.sizes(), size, step);
  }
  if (self.dim() == 0) {
    return with_a_dim(self).narrow(0, 0, size);
  }
  return call(unfold_op, {self}, {dim, size, std::min(step, length + 1)});
}

}  // namespace tenon
