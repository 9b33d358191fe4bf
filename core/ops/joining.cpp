// Putting tensors side by side in a new one.
#include "ops/lists.hpp"

namespace tenon {
namespace {

/// cat takes a tensor of the shape [0] beside any other.
bool is_placeholder(const Tensor& x) { return x.dim() == 1 && x.numel() == 0; }

/// Channels last if all are, and some are not also contiguous.
MemoryFormat shared_format(TensorList tensors, size_t rank) {
  const MemoryFormat format = rank == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  const auto has_it = [&](const Tensor& x) {
    return std::cmp_equal(x.dim(), rank) &&
           (x.is_contiguous(format) ||
            memory_order(x.sizes(), x.strides()) == IntArrayRef(format_order(format, rank)));
  };
  const bool kept =
      (rank == 4 || rank == 5) &&
      !std::ranges::all_of(tensors, [](const Tensor& x) { return x.is_contiguous(); }) &&
      std::ranges::all_of(tensors, has_it);
  return kept ? format : MemoryFormat::Contiguous;
}

}  // namespace

/// The tensors one after another along `dim`, in a dtype that holds them all.
/// @op out alias=concat,concatenate
/// @sample [2,3] [4,3] [1,3]
/// @sample [2,3,2] [2,0,2] [2,1,2] dim=-2
Tensor cat(TensorList tensors, int64_t dim /*= 0*/) {
  const Device device = first_of("cat", tensors).device();
  const auto model = std::ranges::find_if_not(tensors, is_placeholder);
  Dims shape = (model == tensors.end() ? tensors[0] : *model).sizes();
  if (shape.empty()) {
    fail("cat: cannot join tensors of no dimensions. Use stack().");
  }
  dim = model == tensors.end() ? 0 : wrap_dim("cat", dim, std::ssize(shape));
  shape[dim] = 0;
  for (const Tensor& x : tensors) {
    if (is_placeholder(x)) {
      continue;
    }
    if (x.sizes().size() != shape.size() || shape.with(dim, x.sizes()[dim]) != x.sizes()) {
      fail("cat: the shapes {} and {} differ outside dimension {}", model->sizes(), x.sizes(), dim);
    }
    shape[dim] += x.sizes()[dim];
    checked_numel(shape);
  }
  Tensor result = empty(shape, dtype(common_dtype(tensors)).device(device),
                        shared_format(tensors, shape.size()));
  result = empty_room_for_all(std::move(result), tensors);
  int64_t start = 0;
  for (const Tensor& x : tensors) {
    if (is_placeholder(x)) {
      result.narrow(dim, 0, 0).view({0}).copy_(x);
    } else {
      result.narrow(dim, start, x.sizes()[dim]).copy_(x);
      start += x.sizes()[dim];
    }
  }
  return result;
}

/// Tensors of one shape along a new dimension.
/// @op out
/// @sample [2,3] [2,3] [2,3] dim=1
/// @sample [] []
Tensor stack(TensorList tensors, int64_t dim /*= 0*/) {
  const IntArrayRef shape = first_of("stack", tensors).sizes();
  dim = wrap_dim("stack", dim, std::ssize(shape) + 1);
  const auto with_new_dim = [&](const Tensor& x) {
    if (x.sizes() != shape) {
      fail("stack: the shapes {} and {} differ", shape, x.sizes());
    }
    return x.unsqueeze(dim);
  };
  return cat(each(tensors, with_new_dim), dim);
}

/// cat along dimension 1, or along the only one.
/// @op out
/// @sample [2,3] [2,1]
/// @sample [] [3]
Tensor hstack(TensorList tensors) {
  return cat(atleast_1d(tensors), first_of("hstack", tensors).dim() <= 1 ? 0 : 1);
}

/// cat along dimension 0, with vectors as rows.
/// @op out alias=row_stack
/// @sample [3] [2,3]
Tensor vstack(TensorList tensors) { return cat(atleast_2d(tensors), 0); }

/// cat along dimension 2, after atleast_3d.
/// @op out
/// @sample [2,3] [2,3,2]
Tensor dstack(TensorList tensors) { return cat(atleast_3d(tensors), 2); }

/// cat along dimension 1, with vectors as columns.
/// @op out
/// @sample [3] [3,2]
Tensor column_stack(TensorList tensors) {
  return cat(
      each(tensors, [](const Tensor& x) { return x.dim() < 2 ? x.view({x.numel(), 1}) : x; }), 1);
}

/// A matrix of zeros with these down its diagonal. A vector is a row.
/// @op variadic
/// @sample [2,3] [2] [] [3,1]
Tensor block_diag(TensorList tensors) {
  if (tensors.empty()) {
    return empty({1, 0});
  }
  const std::vector<Tensor> blocks = atleast_2d(tensors);
  int64_t rows = 0;
  int64_t columns = 0;
  for (const Tensor& block : blocks) {
    if (block.dim() > 2) {
      fail("block_diag: expected at most 2 dimensions, not the shape {}", block.sizes());
    }
    rows += block.size(0);
    columns += block.size(1);
  }
  Tensor result = zeros({rows, columns},
                        first_of("block_diag", tensors).options().dtype(common_dtype(tensors)));
  result = room_for_all(std::move(result), tensors);
  rows = columns = 0;
  for (const Tensor& block : blocks) {
    result.narrow(0, rows, block.size(0)).narrow(1, columns, block.size(1)).copy_(block);
    rows += block.size(0);
    columns += block.size(1);
  }
  return result;
}

}  // namespace tenon
