// Dtypes that no plugin sees. A call with such an operand becomes calls on the dtype that carries
// it.
#pragma once

#include "dispatch/call.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

/// The same memory as the carrying dtype, batched as the tensor is, and unknown to autograd.
Tensor as_carrier(const Tensor& tensor);
/// The opposite. For a complex dtype, the last dimension has the size 2 and the stride 1, and the
/// offset and the other strides are even.
Tensor as_carried(const Tensor& carrier, DType dtype);

/// Executes a call that has such an operand, or else returns false.
bool execute_carried(const Call& call);

/// What it calls: the first if any operand is carried in a byte, and otherwise the second. The
/// subsystems of those dtypes set them.
extern void (*execute_on_bytes)(const Call& call);
extern void (*execute_on_complex)(const Call& call);

}  // namespace tenon::detail
