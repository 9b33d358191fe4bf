// The checks on an output that the caller supplies.
#pragma once

#include <string_view>

#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

/// Throws if it is an inference tensor outside inference mode, or overlaps itself.
void check_writable(std::string_view op, const Tensor& output);

/// The same, and if it cannot take such a result. With `resizes`, an empty one can take any shape.
void check_output(std::string_view op, const Tensor& output, const DeviceState& device, DType dtype,
                  IntArrayRef shape, bool resizes);

/// Gives an output that passed check_output the result's shape.
inline void resize_output(const Tensor& output, IntArrayRef shape) {
  if (output.sizes() != shape) {
    const Tensor made = allocate(*impl(output).device, output.dtype(), shape);
    rebind(output, is_batched(output) ? allocate_for_each(made, batch_of(output)) : made);
  }
}

}  // namespace tenon::detail
