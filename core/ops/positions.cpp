// Positions: of the elements that are not zero, of triangles, and of runs.
#include "ops/positions.hpp"

namespace tenon {
namespace {

/// For each element in row-major order, how many are not zero, up to it and with it.
Tensor nonzero_so_far(const Tensor& x) { return cumsum(x.to(kBool).flatten(), 0); }

/// Where a count that never falls first is 1, 2, ... `last`; or its length, if it never is.
Tensor first_reaching(const Tensor& counts, int64_t last) {
  const Tensor never = full({last + 1}, counts.numel(), counts.options());
  return scattered(never, 0, counts, positions_along(counts, 0), TENON_COMBINE_MIN).slice(0, 1);
}

/// Row-major positions as one coordinate for each dimension. Past the end they start again.
std::vector<Tensor> coordinates(Tensor positions, IntArrayRef shape) {
  static const Op& truncating_div = *find_op(TENON_OP_DIV);
  std::vector<Tensor> all(shape.size());
  for (size_t d = shape.size(); d-- > 0;) {
    const Operand size = std::max<int64_t>(shape[d], 1);
    all[d] = fmod(positions, size);
    if (d > 0) {
      positions = call(truncating_div, {positions, size});
    }
  }
  return all;
}

Tensor coordinate_rows(const Tensor& positions, IntArrayRef shape) {
  return shape.empty() ? empty({positions.numel(), 0}, positions.options())
                       : stack(coordinates(positions, shape), 1);
}

/// The rows and columns of a matrix's elements up to a diagonal, or of those after it.
Tensor triangle(std::string_view op, int64_t row, int64_t col, int64_t diagonal, bool lower,
                const TensorOptions& options) {
  const DType dtype = options.dtype_opt().value_or(kInt64);
  if (row < 0 || col < 0 || row > INT32_MAX || col > INT32_MAX || dtype == kBool) {
    fail("{}: cannot number a matrix of {} rows and {} columns in {}", op, row, col, dtype);
  }
  const int64_t k = std::clamp(diagonal, -row, col) - (lower ? 0 : 1);
  const auto up_to = [](int64_t n) {
    return n <= 0 ? 0 : (n % 2 == 0 ? n / 2 * (n + 1) : (n + 1) / 2 * n);
  };
  const int64_t below = up_to(row + k) - up_to(row + k - col) - up_to(k);
  const Tensor widths = clamp(arange(k + 1, k + 1 + row, device_in(options)), 0, col);
  const Runs rows(lower ? widths : col - widths, lower ? below : row * col - below);
  const Tensor columns = lower ? rows.ranks() : rows.ranks() + widths.gather(0, rows.owners);
  return stack({rows.owners, columns}).to(dtype).requires_grad_(options.requires_grad());
}

}  // namespace

Tensor detail::as_positions(std::string_view op, const Tensor& index) {
  if (index.dtype() != kInt64 && index.dtype() != kInt32 && index.numel() != 0) {
    fail<TypeError>("{}: an index must be int64 or int32, not {}", op, index.dtype());
  }
  return index.to(kInt64);
}

Tensor detail::wrapped(const Tensor& positions, int64_t size) {
  return where((positions < 0) & (positions >= -size), positions + size, positions);
}

void detail::check_range(const Tensor& positions, int64_t size) {
  gather(zeros({1}, dtype(kBool).device(positions.device())).expand({size}), 0,
         positions.flatten());
}

Tensor detail::spread_along(const Tensor& positions, IntArrayRef shape, int64_t dim) {
  return positions.reshape(Dims(shape.size(), 1).with(dim, positions.numel()))
      .expand(Dims(shape).with(dim, positions.numel()));
}

Tensor detail::nonzero_positions(const Tensor& x) {
  const Tensor counts = nonzero_so_far(x);
  return first_reaching(counts, x.numel() == 0 ? 0 : counts[-1].item<int64_t>());
}

Runs::Runs(const Tensor& counts, int64_t total) {
  const Tensor ends = cumsum(counts, 0);
  const Tensor ending = summed_at({total + 1}, 0, ends, ones_like(ends));
  owners = cumsum(ending.narrow(0, 0, total), 0);
  starts_ = ends - counts;
}

Tensor Runs::ranks() const { return positions_along(owners, 0) - starts_.gather(0, owners); }

/// A row of coordinates for each element that is not zero. Waits for the current stream.
/// @op method out alias=argwhere sized_by=self
/// @sample [3,4]:small
/// @sample [2,3,2]:bool
Tensor nonzero(const Tensor& self) {
  return coordinate_rows(nonzero_positions(self), self.sizes());
}

/// The columns of nonzero(), which index the tensor.
/// @op method
std::vector<Tensor> nonzero_numpy(const Tensor& self) {
  return coordinates(nonzero_positions(self), with_a_dim(self).sizes());
}

/// The first `size` rows of nonzero(), and `fill_value` in any that are left. It does not wait.
/// @op method out
/// @sample [3,4]:small size=5
/// @sample [2,2]:bool size=6 fill_value=-2
Tensor nonzero_static(const Tensor& self, int64_t size, int64_t fill_value /*= -1*/) {
  if (size < 0 || size == INT64_MAX) {
    fail("nonzero_static: there cannot be {} rows", size);
  }
  const Tensor counts = nonzero_so_far(self);
  const Tensor positions = first_reaching(where(counts > size, 0, counts), size);
  return where((positions < self.numel()).unsqueeze(1), coordinate_rows(positions, self.sizes()),
               fill_value);
}

/// The coordinates of row-major positions in `shape`, one tensor for each dimension.
/// @op
std::vector<Tensor> unravel_index(const Tensor& indices, IntArrayRef shape) {
  if (!contains(dtypes::integer, indices.dtype())) {
    fail<TypeError>("unravel_index: the indices must be integers, not {}", indices.dtype());
  }
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) {
      fail("unravel_index: the positions of the shape {} cannot be counted", shape);
    }
  }
  if (count == 0 && indices.numel() != 0) {
    fail("unravel_index: the shape {} has no positions", shape);
  }
  const Tensor rest = fmod(indices.to(kInt64), std::max<int64_t>(count, 1));
  return coordinates(where(rest < 0, rest + count, rest), shape);
}

/// [2, n]: the rows and columns of the elements that tril() keeps. By default int64.
/// @op
Tensor tril_indices(int64_t row, int64_t col, int64_t offset /*= 0*/,
                    const TensorOptions& options /*= {}*/) {
  return triangle("tril_indices", row, col, offset, true, options);
}

/// [2, n]: the rows and columns of the elements that triu() keeps. By default int64.
/// @op
Tensor triu_indices(int64_t row, int64_t col, int64_t offset /*= 0*/,
                    const TensorOptions& options /*= {}*/) {
  return triangle("triu_indices", row, col, offset, false, options);
}

}  // namespace tenon
