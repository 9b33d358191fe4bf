// Moving dimensions about, and reversing or rotating the elements along them.
#include "ops/define.hpp"

namespace tenon {
namespace {

void expect_dims(std::string_view op, const Tensor& x, int64_t least) {
  if (x.dim() < least) {
    fail("{}: expected {} or more dimensions, not the shape {}", op, least, x.sizes());
  }
}

Tensor rolled(const Tensor& x, int64_t shift, int64_t dim) {
  const int64_t size = x.sizes()[dim];
  const int64_t cut = size == 0 ? 0 : (size - shift % size) % size;
  return cat({x.slice(dim, cut), x.slice(dim, 0, cut)}, dim);
}

}  // namespace

/// The same as transpose.
/// @op method view sparse
Tensor swapaxes(const Tensor& self, int64_t axis0, int64_t axis1) {
  return transpose(self, axis0, axis1);
}

/// A view with the last two dimensions swapped. Of a complex tensor, a conjugated copy.
/// @op method view sparse
Tensor adjoint(const Tensor& self) {
  if (self.dim() == 0) {
    return conj(self);
  }
  expect_dims("adjoint", self, 2);
  return conj(transpose(self, -2, -1));
}

/// A view with dimensions moved to other places. The rest keep their order.
/// @op method view alias=moveaxis
/// @sample [2,3,4,2] source=(0,-1) destination=(2,0)
Tensor movedim(const Tensor& self, IntArrayRef source, IntArrayRef destination) {
  if (source.size() != destination.size()) {
    fail("movedim: the source {} and the destination {} differ in length", source, destination);
  }
  const uint32_t moved = dim_mask("movedim", source, self.dim());
  const uint32_t taken = dim_mask("movedim", destination, self.dim());
  Dims order(self.dim(), 0);
  for (size_t i = 0; i < source.size() && self.dim() != 0; ++i) {
    order[wrap_dim("movedim", destination[i], self.dim())] =
        wrap_dim("movedim", source[i], self.dim());
  }
  for (int64_t place = 0, next = 0; place < self.dim(); ++place) {
    if ((taken >> place & 1) == 0) {
      next += std::countr_one(moved >> next);
      order[place] = next++;
    }
  }
  return permute(self, order);
}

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

/// A copy with dimension 1 reversed.
/// @op method
Tensor fliplr(const Tensor& self) {
  expect_dims("fliplr", self, 2);
  return flip(self, {1});
}

/// A copy with dimension 0 reversed.
/// @op method
Tensor flipud(const Tensor& self) {
  expect_dims("flipud", self, 1);
  return flip(self, {0});
}

/// A copy turned by `k` right angles, from the first of `dims` towards the second: by default 0, 1.
/// @op method
/// @sample [3,4,2] k=-1 dims=(1,2)
/// @sample [3,4] k=6
Tensor rot90(const Tensor& self, int64_t k /*= 1*/, IntArrayRef dims /*= {}*/) {
  const Dims plane = dims.empty() ? first_dims(2) : Dims(dims);
  if (plane.size() != 2 || self.dim() < 2) {
    fail("rot90: {} are not two dimensions of the shape {}", plane, self.sizes());
  }
  dim_mask("rot90", plane, self.dim());
  switch (k & 3) {
    case 1:
      return flip(self, plane[1]).transpose(plane[0], plane[1]);
    case 2:
      return flip(self, plane);
    case 3:
      return flip(self, plane[0]).transpose(plane[0], plane[1]);
    default:
      return self.clone(MemoryFormat::Contiguous);
  }
}

/// A copy shifted along `dims`, or in row-major order. What leaves one end enters at the other.
/// @op method
/// @sample [3,4] shifts=(5)
/// @sample [3,4,2] shifts=(-1,6) dims=(0,1)
Tensor roll(const Tensor& self, IntArrayRef shifts, IntArrayRef dims /*= {}*/) {
  if (shifts.size() != std::max<size_t>(dims.size(), 1)) {
    fail("roll: the shifts {} do not match the dimensions {}", shifts, dims);
  }
  if (dims.empty()) {
    return in_shape(rolled(self.flatten(), shifts[0], 0), self.sizes());
  }
  Tensor result = self;
  for (size_t i = 0; i < dims.size(); ++i) {
    result = rolled(result, shifts[i], existing_dim("roll", self, dims[i]));
  }
  return result;
}

}  // namespace tenon
