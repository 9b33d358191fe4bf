// What ops and their derivatives need in order to work under vmap.
#pragma once

#include "dispatch/op.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

/// `hidden` and `exposed`, as views that autograd records.
Tensor hide_dim(const Tensor& x, Level level);
Tensor expose_dim(const Tensor& x, const BatchDim& dim);

/// as_strided, for a layout that is known to stay within each example.
Tensor restrided(const Tensor& x, IntArrayRef size, IntArrayRef stride, int64_t offset);

/// The levels that any of them has. An undefined one has none.
std::vector<BatchDim> levels_of(Inputs tensors);

/// For a new tensor into which `values` will be written: itself, or if they have levels that it
/// lacks, a batched copy of it.
Tensor room_for(Tensor fresh, Inputs values);
/// The same for one that holds nothing yet.
Tensor empty_room_for(Tensor fresh, Inputs values);
/// For a list of values.
Tensor empty_room_for_all(Tensor fresh, TensorList values);
Tensor room_for_all(Tensor fresh, TensorList values);
/// The same for one that random numbers will be written to.
Tensor room_for_draws(Tensor fresh);

/// Sums a gradient over the examples of each vmap that has returned, unless its input has them too.
Tensor summed_over_examples(Tensor gradient, BatchDims of_input);

/// For a vjp that sums over dimension `dim` of both `a` and `b`: joins to it the examples that
/// would otherwise be summed afterwards, when each already had a gradient of its own.
std::pair<Tensor, Tensor> with_examples_along(const Point& at, int64_t dim, Tensor a, Tensor b);

}  // namespace tenon::detail
