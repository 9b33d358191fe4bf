// Products of vectors and of tensors, in terms of matmul and mul.
#include "ops/forms.hpp"
#include "ops/formula.hpp"
#include "ops/lists.hpp"

namespace tenon {
namespace {

/// The dimensions of `x` that are not among `summed`.
Dims others(const Tensor& x, IntArrayRef summed) {
  const uint32_t named = dim_mask("tensordot", summed, x.dim());
  Dims rest;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if ((named >> d & 1) == 0) {
      rest.push_back(d);
    }
  }
  return rest;
}

Dims sizes_at(const Tensor& x, IntArrayRef dims) {
  Dims sizes;
  for (const int64_t dim : dims) {
    sizes.push_back(x.size(dim));
  }
  return sizes;
}

Tensor as_matrix(const Tensor& x, IntArrayRef rows, IntArrayRef columns) {
  Dims order = rows;
  order.append(columns);
  return x.permute(order).reshape({product(sizes_at(x, rows)), product(sizes_at(x, columns))});
}

/// The product of a chain of matrices, bracketed for the fewest multiplications.
class Chain {
 public:
  explicit Chain(TensorList matrices)
      : matrices_(matrices), count_(matrices.size()), best_(count_ * count_) {
    for (size_t last = 1; last < count_; ++last) {
      for (size_t first = last; first-- > 0;) {
        const double outer = static_cast<double>(matrices[first].size(0)) * matrices[last].size(1);
        for (size_t cut = first; cut < last; ++cut) {
          const double cost = best(first, cut).cost + best(cut + 1, last).cost +
                              outer * static_cast<double>(matrices[cut].size(1));
          if (cut == first || cost < best(first, last).cost) {
            best(first, last) = {cost, cut};
          }
        }
      }
    }
  }

  Tensor multiplied(size_t first, size_t last) {
    const size_t cut = best(first, last).cut;
    return first == last ? matrices_[first] : mm(multiplied(first, cut), multiplied(cut + 1, last));
  }

 private:
  struct Choice {
    double cost = 0;
    size_t cut = 0;
  };
  Choice& best(size_t first, size_t last) { return best_[first * count_ + last]; }

  TensorList matrices_;
  size_t count_;
  std::vector<Choice> best_;
};

}  // namespace

/// The sum of the products of two vectors' elements.
/// @op method out accuracy=accumulated autocast=widest
/// @sample [7] [7]
Tensor dot(const Tensor& self, const Tensor& other, Out out) {
  if (self.dim() != 1 || self.sizes() != other.sizes()) {
    fail("dot: expected two vectors of one size, not the shapes {} and {}", self.sizes(),
         other.sizes());
  }
  return matmul(self, other, out);
}

/// dot, with the conjugate of `self`.
/// @op method out accuracy=accumulated autocast=widest
/// @sample [7] [7]
Tensor vdot(const Tensor& self, const Tensor& other, Out out) {
  return dot(conj(self), other, out);
}

/// The matrix of the products of two vectors' elements.
/// @op method out alias=ger accuracy=rounded
/// @sample [3] [4]
Tensor outer(const Tensor& self, const Tensor& vec2, Out out) {
  if (self.dim() != 1 || vec2.dim() != 1) {
    fail("outer: expected two vectors, not the shapes {} and {}", self.sizes(), vec2.sizes());
  }
  return mul(self.unsqueeze(1), vec2, out);
}

/// The products of all elements, summed over pairs of dimensions. Those of `a` that remain come
/// first.
/// @op out accuracy=accumulated autocast=widest
/// @sample [2,3,4] [4,5,2] dims_self=(0,2) dims_other=(2,0)
Tensor tensordot(const Tensor& a, const Tensor& b, IntArrayRef dims_self, IntArrayRef dims_other,
                 Out out) {
  if (dims_self.size() != dims_other.size()) {
    fail("tensordot: the dimensions {} and {} do not pair up", dims_self, dims_other);
  }
  const Dims rows = others(a, dims_self);
  const Dims columns = others(b, dims_other);
  Dims shape_a = a.sizes();
  Dims shape_b = b.sizes();
  for (size_t i = 0; i < dims_self.size(); ++i) {
    int64_t& in_a = shape_a[existing_dim("tensordot", a, dims_self[i])];
    int64_t& in_b = shape_b[existing_dim("tensordot", b, dims_other[i])];
    if (in_a != in_b && in_a != 1 && in_b != 1) {
      fail("tensordot: dimensions {} of the shape {} do not fit dimensions {} of the shape {}",
           dims_self, a.sizes(), dims_other, b.sizes());
    }
    in_a = in_b = in_a == 1 ? in_b : in_a;
  }
  Dims shape = sizes_at(a, rows);
  shape.append(sizes_at(b, columns));
  Tensor result = mm(as_matrix(kept_from(out, a).expand(shape_a), rows, dims_self),
                     as_matrix(kept_from(out, b).expand(shape_b), dims_other, columns));
  return deliver("tensordot", in_shape(std::move(result), shape), out);
}

/// Over the last `dims` dimensions of `a`, and the first of `b`.
/// @op out
Tensor tensordot(const Tensor& a, const Tensor& b, int64_t dims /*= 2*/) {
  if (dims < 0 || dims > std::min(a.dim(), b.dim())) {
    fail("tensordot: cannot sum over {} dimensions of the shapes {} and {}", dims, a.sizes(),
         b.sizes());
  }
  return tensordot(a, b, IntArrayRef(first_dims(a.dim())).slice(a.dim() - dims), first_dims(dims));
}

/// tensordot over the last dimensions, or the plain product if either has none.
/// @op method out accuracy=accumulated
/// @sample [2,3,4] [5,4]
Tensor inner(const Tensor& self, const Tensor& other) {
  if (self.dim() == 0 || other.dim() == 0) {
    return self * other;
  }
  if (self.sizes().back() != other.sizes().back()) {
    fail("inner: the shapes {} and {} differ in their last size", self.sizes(), other.sizes());
  }
  return tensordot(self, other, {-1}, {-1});
}

/// The sum of the products along `dim`, with the two broadcast and `x` conjugated.
/// @op functional out accuracy=accumulated autocast=lower
/// @sample [3,1,4] [2,4]
Tensor linalg_vecdot(const Tensor& x, const Tensor& y, int64_t dim /*= -1*/, Out out) {
  const std::vector<Tensor> both = broadcast_tensors({kept_from(out, conj(x)), kept_from(out, y)});
  const Tensor products = matmul(with_a_dim(both[0]).movedim(dim, -1).unsqueeze(-2),
                                 with_a_dim(both[1]).movedim(dim, -1).unsqueeze(-1));
  return deliver("linalg_vecdot", products.squeeze({-2, -1}), out);
}

/// The Kronecker product: a block for each element of `self`, which is it times `other`.
/// @op method out accuracy=rounded
/// @sample [2,3] [2,3,2]
Tensor kron(const Tensor& self, const Tensor& other) {
  Dims blocks;
  Dims within;
  Dims shape;
  for (int64_t d = -std::max(self.dim(), other.dim()); d < 0; ++d) {
    const int64_t count = d < -self.dim() ? 1 : self.size(d);
    const int64_t size = d < -other.dim() ? 1 : other.size(d);
    blocks.append({count, 1});
    within.append({1, size});
    shape.push_back(checked_numel({count, size}));
  }
  return in_shape(self.view(blocks) * other.view(within), shape);
}

/// The cross products of vectors of 3 along `dim`. The other dimensions broadcast.
/// @op functional out accuracy=normwise
/// @sample [4,3] [1,3]
Tensor linalg_cross(const Tensor& self, const Tensor& other, int64_t dim /*= -1*/) {
  dim = existing_dim("cross", self, dim);
  if (self.dim() != other.dim() || self.sizes()[dim] != 3 || other.sizes()[dim] != 3) {
    fail("cross: the shapes {} and {} do not hold vectors of 3 in dimension {}", self.sizes(),
         other.sizes(), dim);
  }
  if (self.dtype() != other.dtype() || self.dtype() == kBool) {
    fail<TypeError>("cross: expected numbers of one dtype, not {} and {}", self.dtype(),
                    other.dtype());
  }
  const Widened wide(self.dtype());
  const Tensor a = wide(self);
  const Tensor b = wide(other);
  return wide.narrowed(roll(a * roll(b, -1, dim) - roll(a, -1, dim) * b, -1, dim));
}

/// By default along the first dimension of size 3.
/// @op method out accuracy=normwise autocast=widest
/// @sample [2,3] [2,3]
Tensor cross(const Tensor& self, const Tensor& other, std::optional<int64_t> dim /*= {}*/,
             Out out) {
  const int64_t first =
      std::ranges::find(self.sizes().begin(), self.sizes().end(), 3) - self.sizes().begin();
  if (!dim && first == self.dim()) {
    fail("cross: the shape {} has no dimension of size 3", self.sizes());
  }
  return deliver(
      "cross", linalg_cross(kept_from(out, self), kept_from(out, other), dim.value_or(first)), out);
}

/// Square matrices to a power. A negative one is that of the inverse.
/// @op method out accuracy=normwise
/// @sample [2,3,3]:unit n=5
/// @sample [3,3] n=0
Tensor matrix_power(const Tensor& self, int64_t n) {
  if (self.dim() < 2 || self.size(-1) != self.size(-2)) {
    fail("matrix_power: expected square matrices, not the shape {}", self.sizes());
  }
  if (n < 0) {
    require_floating("matrix_power with a negative power", self.dtype());
  }
  if (n == 0) {
    // Written over a copy, so that it has a gradient, of zero.
    Tensor identity = self.clone(MemoryFormat::Contiguous);
    identity.zero_().diagonal(0, -2, -1).fill_(1);
    return identity;
  }
  const Widened wide(self.dtype());
  const Tensor base = n < 0 ? inverse(wide(self)) : wide(self);
  const uint64_t count = n < 0 ? -static_cast<uint64_t>(n) : static_cast<uint64_t>(n);
  Tensor result = base;
  for (int bit = static_cast<int>(std::bit_width(count)) - 2; bit >= 0; --bit) {
    result = matmul(result, result);
    result = (count >> bit & 1) != 0 ? matmul(result, base) : result;
  }
  return n == 1 ? self.clone() : wide.narrowed(result);
}

/// The product of two or more matrices, in the cheapest order. Those at the ends may be vectors.
/// @op functional out accuracy=accumulated autocast=lower
/// @sample [4] [4,2] [2,5] [5,3]
Tensor linalg_multi_dot(TensorList tensors, Out out) {
  if (tensors.size() < 2) {
    fail("multi_dot: expected 2 or more tensors, not {}", tensors.size());
  }
  const Tensor& first = tensors.front();
  const Tensor& last = tensors.back();
  const Widened wide(first.dtype());
  std::vector<Tensor> matrices = each(tensors, wide);
  matrices.front() = first.dim() == 1 ? matrices.front().unsqueeze(0) : matrices.front();
  matrices.back() = last.dim() == 1 ? matrices.back().unsqueeze(1) : matrices.back();
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (matrices[i].dim() != 2 || tensors[i].dtype() != first.dtype()) {
      fail("multi_dot: tensor {} is {} {}, and no matrix of {}", i, tensors[i].dtype(),
           tensors[i].sizes(), first.dtype());
    }
  }
  Dims shape = first.sizes().slice(0, first.dim() - 1);
  shape.append(last.sizes().slice(1));
  const Tensor result = Chain(matrices).multiplied(0, tensors.size() - 1);
  return deliver("multi_dot", in_shape(wide.narrowed(result), shape), out);
}

}  // namespace tenon
