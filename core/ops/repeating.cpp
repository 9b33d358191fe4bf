// Repeating elements, and the grids and combinations that are made so.
#include "ops/lists.hpp"
#include "ops/positions.hpp"
#include "ops/value_check.hpp"

namespace tenon {

/// A copy that is repeated so many times along each dimension, and along new leading ones.
/// @op method_only
/// @sample [2,3] repeats=(2,1,3)
/// @sample [1,3] repeats=(4,0)
Tensor repeat(const Tensor& self, IntArrayRef repeats) {
  const int64_t added = std::ssize(repeats) - self.dim();
  if (added < 0 || std::ranges::any_of(repeats, [](int64_t n) { return n < 0; })) {
    fail("repeat: {} is not a count for every dimension of the shape {}", repeats, self.sizes());
  }
  // Dimensions of size 1 are left out, so that twice the rank need not fit.
  Dims once;
  Dims repeated;
  Dims shape;
  for (int64_t d = 0; d < std::ssize(repeats); ++d) {
    const int64_t size = d < added ? 1 : self.sizes()[d - added];
    if (repeats[d] != 1) {
      once.push_back(1);
      repeated.push_back(repeats[d]);
    }
    if (size != 1) {
      once.push_back(size);
      repeated.push_back(size);
    }
    shape.push_back(checked_numel({repeats[d], size}));
  }
  return in_shape(self.view(once).expand(repeated).clone(MemoryFormat::Contiguous), shape);
}

/// Like repeat, but leading dimensions that have no count are not repeated.
/// @op method
/// @sample [2,3,2] dims=(2,3)
Tensor tile(const Tensor& self, IntArrayRef dims) {
  Dims repeats(std::max<int64_t>(self.dim() - std::ssize(dims), 0), 1);
  repeats.append(dims);
  return repeat(self, repeats);
}

/// Each slice along `dim`, or each element, so many times in a row.
/// @op method sized_by=repeats
/// @sample [2,3] repeats=2 dim=1
/// @sample [2,3] repeats=3
Tensor repeat_interleave(const Tensor& self, int64_t repeats, std::optional<int64_t> dim /*= {}*/,
                         std::optional<int64_t> output_size /*= {}*/) {
  const Tensor x = dim ? self : self.flatten();
  const int64_t along = existing_dim("repeat_interleave", x, dim.value_or(0));
  if (repeats < 0) {
    fail("repeat_interleave: cannot repeat {} times", repeats);
  }
  const int64_t total = checked_numel({x.sizes()[along], repeats});
  if (output_size.value_or(total) != total) {
    fail("repeat_interleave: the output's size is {}, not {}", total, *output_size);
  }
  Dims repeated = x.sizes();
  repeated.insert(along + 1, repeats);
  return in_shape(x.unsqueeze(along + 1).expand(repeated).clone(MemoryFormat::Contiguous),
                  Dims(x.sizes()).with(along, total));
}

/// With a count for each. Without `output_size`, their sum, it waits for the current stream.
/// @op method sized_by=repeats
/// @sample [4,3] [4]:index(3) dim=0
Tensor repeat_interleave(const Tensor& self, const Tensor& repeats,
                         std::optional<int64_t> dim /*= {}*/,
                         std::optional<int64_t> output_size /*= {}*/) {
  const Tensor x = dim ? self : self.flatten();
  const int64_t along = existing_dim("repeat_interleave", x, dim.value_or(0));
  if (repeats.dim() > 1 || (repeats.numel() != 1 && repeats.numel() != x.sizes()[along])) {
    fail("repeat_interleave: counts of the shape {} do not fit dimension {} of the shape {}",
         repeats.sizes(), along, x.sizes());
  }
  return index_select(x, along, repeat_interleave(repeats.expand({x.sizes()[along]}), output_size));
}

/// Each of 0, 1, 2, ... as many times as its count says.
/// @op
Tensor repeat_interleave(const Tensor& repeats, std::optional<int64_t> output_size /*= {}*/) {
  if (repeats.dim() != 1) {
    fail("repeat_interleave: expected counts in one dimension, not the shape {}", repeats.sizes());
  }
  const Tensor counts = as_positions("repeat_interleave", repeats);
  check_values(counts >= 0, "repeat_interleave: a count is negative");
  const Tensor total = sum(counts);
  const int64_t size = output_size ? *output_size : total.item<int64_t>();
  check_values(total == size, "repeat_interleave: the counts do not add up to output_size");
  return Runs(counts, size).owners.to(repeats.dtype());
}

/// Views of vectors, each along its own dimension of a grid. "xy" swaps the first two dimensions.
/// @op view variadic
std::vector<Tensor> meshgrid(TensorList tensors,
                             std::optional<std::string_view> indexing /*= {}*/) {
  const Tensor& first = first_of("meshgrid", tensors);
  if (indexing && indexing != "ij" && indexing != "xy") {
    fail("meshgrid: indexing is \"{}\"; expected \"ij\" or \"xy\"", *indexing);
  }
  Dims shape;
  for (const Tensor& x : tensors) {
    if (x.dim() > 1 || x.dtype() != first.dtype()) {
      fail("meshgrid: expected vectors of {}, not {} {}", first.dtype(), x.dtype(), x.sizes());
    }
    shape.push_back(x.numel());
  }
  const bool swapped = indexing == "xy" && tensors.size() > 1;
  int64_t dim = 0;
  return each(tensors, [&](const Tensor& x) {
    const Tensor grid = spread_along(x, shape, dim++);
    return swapped ? grid.transpose(0, 1) : grid;
  });
}

/// A row for each way to take one element from every vector. One vector stays as it is.
/// @op variadic
/// @sample [2] [3] [2]
Tensor cartesian_prod(TensorList tensors) {
  for (const Tensor& x : tensors) {
    if (x.dim() != 1) {
      fail("cartesian_prod: expected vectors, not the shape {}", x.sizes());
    }
  }
  const Tensor& first = first_of("cartesian_prod", tensors);
  return tensors.size() == 1 ? first : stack(meshgrid(tensors), -1).flatten(0, -2);
}

/// A row for each way to choose `r` elements of a vector, in their order.
/// @op
/// @sample [5] r=3
/// @sample [3] with_replacement=true
Tensor combinations(const Tensor& self, int64_t r /*= 2*/, bool with_replacement /*= false*/) {
  if (self.dim() != 1 || r < 0) {
    fail("combinations: cannot choose {} from the shape {}", r, self.sizes());
  }
  if (r == 0) {
    return empty({0}, self.options());
  }
  // Rows of positions that never fall, below `choices`. Adding 0, 1, 2, ... makes them rise.
  const int64_t choices = std::max<int64_t>(self.numel() - (with_replacement ? 0 : r - 1), 0);
  if (choices == 0) {
    return self.narrow(0, 0, 0).clone().view({0, r});
  }
  Tensor rows = arange(choices, self.device()).unsqueeze(1);
  for (int64_t chosen = 1; chosen < r; ++chosen) {
    const Runs longer(choices - rows.select(1, -1),
                      checked_numel({rows.size(0), choices + chosen}) / (chosen + 1));
    rows = rows.index_select(0, longer.owners);
    rows = column_stack({rows, rows.select(1, -1) + longer.ranks()});
  }
  return take(self, with_replacement ? rows : rows + arange(r, self.device()));
}

}  // namespace tenon
