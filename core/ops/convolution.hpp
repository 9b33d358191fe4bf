// The convolution ops, for the public functions over them. `attrs` are the stride, padding,
// dilation and groups. Integers, which have no kernels, take the decompositions.
#pragma once

#include "ops/window.hpp"

namespace tenon::detail {

Tensor convolved(const Tensor& x, const Tensor& weight, const Tensor& bias, Attrs attrs);

/// The transpose of the convolution of an input of `shape`, applied to `x`.
Tensor convolved_back(const Tensor& x, const Tensor& weight, IntArrayRef shape, Attrs attrs);

}  // namespace tenon::detail
