// Diagonals and triangles of matrices.
#include "ops/define.hpp"

namespace tenon {
namespace {

Tensor triangle(std::string_view op, const Tensor& x, int64_t diagonal, bool lower, Out out) {
  if (x.dim() < 2) {
    fail("{}: expected 2 or more dimensions, not the shape {}", op, x.sizes());
  }
  const int64_t first = std::clamp(diagonal, -x.size(-2), x.size(-1));
  const Tensor edge = arange(first, first + x.size(-2), x.device()).unsqueeze(1);
  const Tensor column = arange(x.size(-1), x.device());
  return where(lower ? column <= edge : column >= edge, x, false, out);
}

}  // namespace

/// Matrices with zeros above a diagonal: 0 is the main one, and 1 the next above it.
/// @op method in_place out
/// @sample [4,5]
/// @sample [2,4,3] diagonal=-1
Tensor tril(const Tensor& self, int64_t diagonal /*= 0*/, Out out) {
  return triangle("tril", self, diagonal, true, out);
}

/// Matrices with zeros below a diagonal: 0 is the main one, and 1 the next above it.
/// @op method in_place out
/// @sample [4,5]
/// @sample [2,3,4] diagonal=1
Tensor triu(const Tensor& self, int64_t diagonal /*= 0*/, Out out) {
  return triangle("triu", self, diagonal, false, out);
}

/// Square matrices of zeros, whose diagonal view is `self`.
/// @op method
/// @sample [2,3] offset=-1
/// @sample [2,3] offset=1 dim1=2 dim2=0
Tensor diag_embed(const Tensor& self, int64_t offset /*= 0*/, int64_t dim1 /*= -2*/,
                  int64_t dim2 /*= -1*/) {
  const int64_t length = self.sizes()[existing_dim("diag_embed", self, -1)];
  const uint32_t square = dim_mask("diag_embed", {dim1, dim2}, self.dim() + 1);
  // Past this bound the shape is refused as too large, and the sum below cannot overflow.
  constexpr int64_t kFar = INT64_MAX / 2;
  const int64_t side = length + std::abs(std::clamp(offset, -kFar, kFar));
  Dims shape;
  for (int64_t d = 0, next = 0; d <= self.dim(); ++d) {
    shape.push_back((square >> d & 1) != 0 ? side : self.sizes()[next++]);
  }
  Tensor result = self.new_zeros(shape);
  result.diagonal(offset, dim1, dim2).copy_(self);
  return result;
}

/// The matrix with a vector on a diagonal, or a copy of a matrix's diagonal.
/// @op method out
/// @sample [3] diagonal=1
/// @sample [3,4] diagonal=-1
Tensor diag(const Tensor& self, int64_t diagonal /*= 0*/) {
  if (self.dim() != 1 && self.dim() != 2) {
    fail("diag: expected a vector or a matrix, not the shape {}", self.sizes());
  }
  return self.dim() == 1 ? diag_embed(self, diagonal) : diagonal_copy(self, diagonal);
}

/// The matrix with all of the elements on a diagonal.
/// @op method
Tensor diagflat(const Tensor& self, int64_t offset /*= 0*/) {
  return diag_embed(self.flatten(), offset);
}

/// The sum of a matrix's main diagonal.
/// @op method accuracy=accumulated
/// @sample [4,5]
Tensor trace(const Tensor& self) {
  if (self.dim() != 2) {
    fail("trace: expected a matrix, not the shape {}", self.sizes());
  }
  return sum(self.diagonal());
}

/// The same as diagonal, but by default of the last two dimensions.
/// @op functional view
Tensor linalg_diagonal(const Tensor& self, int64_t offset /*= 0*/, int64_t dim1 /*= -2*/,
                       int64_t dim2 /*= -1*/) {
  return diagonal(self, offset, dim1, dim2);
}

}  // namespace tenon
