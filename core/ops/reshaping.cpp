// Views of all of a tensor's elements in another shape. No plugin is involved.
#include "ops/lists.hpp"

namespace tenon {
namespace {

const Op expand_op({
    .signature = "expand(x; size: ints) -> out",
    .run =
        [](const Call& call) {
          const Tensor& x = call.in(0);
          call.out() =
              make_view(x, call.list(0), expanded_strides(x.sizes(), x.strides(), call.list(0)),
                        impl(x).offset);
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
          call.out() = make_view(x, call.list(0), *strides, impl(x).offset);
        },
    .derivatives = {{{
        .vjp = [](const Point& at, const Tensor& v) { return v.reshape(at.input_shape()); },
        .jvp = [](const Point& at, const Tensor& v) { return v.reshape(at.result_shape()); },
    }}},
});

/// `shape` with its -1 worked out, if it can have `count` elements.
std::optional<Dims> holding(int64_t count, IntArrayRef shape) {
  Dims result = shape;
  int64_t* const open = std::ranges::find(result, -1);
  if (open != result.end()) {
    *open = 1;
    const int64_t rest = checked_numel(result);
    *open = rest == 0 ? -1 : count / rest;
  }
  if (std::ranges::count(result, -1) != 0 || checked_numel(result) != count) {
    return std::nullopt;
  }
  return result;
}

Dims resolved(std::string_view op, const Tensor& self, IntArrayRef shape) {
  const std::optional<Dims> result = holding(self.numel(), shape);
  if (!result) {
    fail("{}: cannot give the shape {} to a tensor of the shape {}, which has {} elements", op,
         shape, self.sizes(), self.numel());
  }
  return *result;
}

}  // namespace

/// A view that repeats dimensions of size 1, and adds leading ones. A size of -1 stays as it is.
/// @op method_only view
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

/// The same as expand.
/// @op method view
Tensor broadcast_to(const Tensor& self, IntArrayRef size) { return expand(self, size); }

/// Views of the tensors in the shape that they all broadcast to.
/// @op view variadic
std::vector<Tensor> broadcast_tensors(TensorList tensors) {
  Dims shape;
  for (const Tensor& x : tensors) {
    shape = broadcast_shapes("broadcast_tensors", shape, x.sizes());
  }
  return each(tensors, [&](const Tensor& x) { return x.sizes() == shape ? x : expand(x, shape); });
}

/// @op method_only view
Tensor expand_as(const Tensor& self, const Tensor& other) { return expand(self, other.sizes()); }

/// A view of another shape, in which one size may be -1. Throws if the strides do not allow it.
/// @op method_only view
Tensor view(const Tensor& self, IntArrayRef size) {
  return call(view_op, {self}, {Attr(resolved("view", self, size))});
}

/// @op method_only view
Tensor view_as(const Tensor& self, const Tensor& other) { return view(self, other.sizes()); }

/// A view of the whole tensor as it is.
/// @op view
Tensor alias(const Tensor& self) { return view(self, self.sizes()); }

/// A view of another shape if the strides allow it, and otherwise a copy.
/// @op method view
/// @sample [2,3,4] shape=(4,-1)
Tensor reshape(const Tensor& self, IntArrayRef shape) {
  const Dims sizes = resolved("reshape", self, shape);
  if (self.is_contiguous() || strides_for_view(self.sizes(), self.strides(), sizes)) {
    return call(view_op, {self}, {Attr(sizes)});
  }
  return in_shape(self.contiguous(), sizes);
}

/// @op method_only view
Tensor reshape_as(const Tensor& self, const Tensor& other) { return reshape(self, other.sizes()); }

/// All elements in one contiguous dimension: a view if they lie so already.
/// @op method view
Tensor ravel(const Tensor& self) { return self.contiguous().view({self.numel()}); }

/// Reshapes a range of dimensions into one.
/// @op method view
Tensor flatten(const Tensor& self, int64_t start_dim /*= 0*/, int64_t end_dim /*= -1*/) {
  const int64_t first = wrap_dim("flatten", start_dim, self.dim());
  const int64_t last = wrap_dim("flatten", end_dim, self.dim());
  if (first > last) {
    fail("flatten: start_dim {} comes after end_dim {}", start_dim, end_dim);
  }
  if (self.dim() == 0) {
    return self.view({1});
  }
  Dims shape = self.sizes().slice(0, first);
  shape.push_back(product(self.sizes().slice(first, last - first + 1)));
  shape.append(self.sizes().slice(last + 1));
  return reshape(self, shape);
}

/// A view with one dimension as several, of which one size may be -1.
/// @op method view
/// @sample [2,6,2] dim=1 sizes=(-1,3)
Tensor unflatten(const Tensor& self, int64_t dim, IntArrayRef sizes) {
  dim = existing_dim("unflatten", self, dim);
  const std::optional<Dims> parts = holding(self.sizes()[dim], sizes);
  if (!parts || sizes.empty()) {
    fail("unflatten: cannot divide dimension {} of the shape {} into {}", dim, self.sizes(), sizes);
  }
  Dims shape = self.sizes().slice(0, dim);
  shape.append(*parts);
  shape.append(self.sizes().slice(dim + 1));
  return view(self, shape);
}

/// A view with a new dimension of size 1.
/// @op method view
Tensor unsqueeze(const Tensor& self, int64_t dim) {
  Dims shape = self.sizes();
  shape.insert(wrap_dim("unsqueeze", dim, self.dim() + 1), 1);
  return view(self, shape);
}

/// A view without those of `dim` that have size 1.
/// @op method view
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

/// @op method view
Tensor squeeze(const Tensor& self) { return squeeze(self, first_dims(self.dim())); }

/// The tensor, or a view of it that has a dimension.
/// @op view
Tensor atleast_1d(const Tensor& self) { return with_a_dim(self); }

/// The tensor, or a view of it as one row.
/// @op view
Tensor atleast_2d(const Tensor& self) {
  return self.dim() < 2 ? view(self, {1, self.numel()}) : self;
}

/// The tensor, or a view of it as [1, n, 1] or [m, n, 1].
/// @op view
Tensor atleast_3d(const Tensor& self) {
  return self.dim() < 3 ? unsqueeze(atleast_2d(self), 2) : self;
}

/// @op view variadic
std::vector<Tensor> atleast_1d(TensorList tensors) {
  return each(tensors, [](const Tensor& x) { return atleast_1d(x); });
}

/// @op view variadic
std::vector<Tensor> atleast_2d(TensorList tensors) {
  return each(tensors, [](const Tensor& x) { return atleast_2d(x); });
}

/// @op view variadic
std::vector<Tensor> atleast_3d(TensorList tensors) {
  return each(tensors, [](const Tensor& x) { return atleast_3d(x); });
}

}  // namespace tenon
