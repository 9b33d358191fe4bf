// Views: other shapes and strides over the same memory. No plugin is involved.
#include "ops/define.hpp"

namespace tenon {
namespace {

void set_view(const Call& call, IntArrayRef sizes, IntArrayRef strides, int64_t shift = 0) {
  call.out() = make_view(call.in(0), sizes, strides, impl(call.in(0)).offset + shift);
}

extern const Op transpose_op;
extern const Op permute_op;
extern const Op slice_op;
extern const Op select_op;

/// A view is linear, so its tangent is the same view of the input's tangent.
template <const Op& op>
Tensor same_view(const Point& at, const Tensor& v) {
  return call(op, {v}, at.attrs());
}

/// The gradient of a view of some of the elements: `v` there, and zero elsewhere.
template <const Op& op>
Tensor among_zeros(const Point& at, const Tensor& v) {
  Tensor gradient = zeros(at.input_shape(), v.options());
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

const Op expand_op({
    .signature = "expand(x; size: ints) -> out",
    .run =
        [](const Call& call) {
          const Tensor& x = call.in(0);
          set_view(call, call.list(0), expanded_strides(x.sizes(), x.strides(), call.list(0)));
        },
    // Autograd sums a gradient over the dimensions that its input was broadcast in.
    .derivatives = {kIdentity},
});

const Op view_op({
    .signature = "view(x; size: ints) -> out",
    .run =
        [](const Call& call) {
          const Tensor& x = call.in(0);
          const auto strides = strides_for_view(x.sizes(), x.strides(), call.list(0));
          if (!strides) {
            fail("view: the shape {} with strides {} cannot be seen as {}. Use reshape().",
                 x.sizes(), x.strides(), call.list(0));
          }
          set_view(call, call.list(0), *strides);
        },
    .derivatives = {{{
        .vjp = [](const Point& at, const Tensor& v) { return v.reshape(at.input_shape()); },
        .jvp = [](const Point& at, const Tensor& v) { return v.reshape(at.result_shape()); },
    }}},
});

/// `shape` with its -1 worked out.
Dims resolved(std::string_view op, const Tensor& self, IntArrayRef shape) {
  Dims result = shape;
  int64_t* const open = std::ranges::find(result, -1);
  if (open != result.end()) {
    *open = 1;
    const int64_t rest = checked_numel(result);
    *open = rest == 0 ? -1 : self.numel() / rest;
  }
  if (std::ranges::count(result, -1) != 0 || checked_numel(result) != self.numel()) {
    fail("{}: cannot give the shape {} to a tensor of the shape {}, which has {} elements", op,
         shape, self.sizes(), self.numel());
  }
  return result;
}

}  // namespace

Tensor detail::reversed(const Tensor& x, int64_t dim) {
  const int64_t size = x.sizes()[dim];
  return call(slice_op, {x}, {dim, std::max<int64_t>(size - 1, 0), size, -1});
}

/// A view with two dimensions swapped.
/// @op method
/// @sample [2,3,4] dim0=0 dim1=-1
Tensor transpose(const Tensor& self, int64_t dim0, int64_t dim1) {
  return call(transpose_op, {self},
              {wrap_dim("transpose", dim0, self.dim()), wrap_dim("transpose", dim1, self.dim())});
}

/// The transposed view of a matrix.
/// @op method
Tensor t(const Tensor& self) {
  if (self.dim() > 2) {
    fail("t: expected at most 2 dimensions, not the shape {}. Use transpose().", self.sizes());
  }
  return transpose(self, 0, -1);
}

/// A view with the dimensions in this order.
/// @op method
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
  return call(permute_op, {self}, {Attr(order)});
}

/// The view self[start:end:step] in one dimension, with Python's rules for the bounds.
/// @op method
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
/// @op method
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

/// The view at one index of a dimension, without that dimension.
/// @op method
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

/// A view that repeats dimensions of size 1, and adds leading ones. A size of -1 stays as it is.
/// @op method_only
/// @sample [3,1] size=(2,-1,4)
Tensor expand(const Tensor& self, IntArrayRef size) {
  Dims shape = size;
  const int64_t added = std::ssize(size) - self.dim();
  bool fits = added >= 0;
  for (int64_t d = 0; d < self.dim() && fits; ++d) {
    int64_t& wanted = shape[added + d];
    wanted = wanted == -1 ? self.sizes()[d] : wanted;
    fits = wanted == self.sizes()[d] || self.sizes()[d] == 1;
  }
  if (!fits) {
    fail("expand: cannot expand {} to {}: only a size of 1 can change", self.sizes(), size);
  }
  checked_numel(shape);
  return call(expand_op, {self}, {Attr(shape)});
}

/// @op method_only
Tensor expand_as(const Tensor& self, const Tensor& other) { return expand(self, other.sizes()); }

/// A view of another shape, in which one size may be -1. Throws if the strides do not allow it.
/// @op method_only
Tensor view(const Tensor& self, IntArrayRef size) {
  return call(view_op, {self}, {Attr(resolved("view", self, size))});
}

/// A view of another shape if the strides allow it, and otherwise a copy.
/// @op method
/// @sample [2,3,4] shape=(4,-1)
Tensor reshape(const Tensor& self, IntArrayRef shape) {
  const Dims sizes = resolved("reshape", self, shape);
  if (self.is_contiguous() || strides_for_view(self.sizes(), self.strides(), sizes)) {
    return call(view_op, {self}, {Attr(sizes)});
  }
  return in_shape(self.contiguous(), sizes);
}

/// Reshapes a range of dimensions into one.
/// @op method
Tensor flatten(const Tensor& self, int64_t start_dim /*= 0*/, int64_t end_dim /*= -1*/) {
  const int64_t first = wrap_dim("flatten", start_dim, self.dim());
  const int64_t last = wrap_dim("flatten", end_dim, self.dim());
  if (first > last) {
    fail("flatten: start_dim {} comes after end_dim {}", start_dim, end_dim);
  }
  if (self.dim() == 0) {
    return view(self, {1});
  }
  Dims shape = self.sizes().slice(0, first);
  shape.push_back(product(self.sizes().slice(first, last - first + 1)));
  shape.append(self.sizes().slice(last + 1));
  return reshape(self, shape);
}

/// A view with a new dimension of size 1.
/// @op method
Tensor unsqueeze(const Tensor& self, int64_t dim) {
  Dims shape = self.sizes();
  shape.insert(wrap_dim("unsqueeze", dim, self.dim() + 1), 1);
  return view(self, shape);
}

/// A view without those of `dim` that have size 1.
/// @op method
Tensor squeeze(const Tensor& self, IntArrayRef dim) {
  const uint32_t named = dim_mask("squeeze", dim, self.dim());
  Dims shape;
  for (int64_t d = 0; d < self.dim(); ++d) {
    if (self.sizes()[d] != 1 || (named >> d & 1) == 0) {
      shape.push_back(self.sizes()[d]);
    }
  }
  return view(self, shape);
}

/// @op method
Tensor squeeze(const Tensor& self) { return squeeze(self, first_dims(self.dim())); }

/// A copy with these dimensions reversed.
/// @op method
/// @sample [3,4,2] dims=(0,-1)
Tensor flip(const Tensor& self, IntArrayRef dims) {
  const uint32_t named = dim_mask("flip", dims, self.dim());
  Tensor flipped = self;
  for (int64_t d = 0; d < self.dim(); ++d) {
    flipped = (named >> d & 1) != 0 ? reversed(flipped, d) : flipped;
  }
  return flipped.clone();
}

}  // namespace tenon
