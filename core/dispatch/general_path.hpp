// From any call of an op with kernels, as the program made it, to a job that a kernel can take.
#pragma once

#include "dispatch/op.hpp"

namespace tenon::detail {

/// Whether the operand has the call's dtype, to which an elementwise op converts it.
inline bool has_dtype_of_call(const TensorParameter& parameter) {
  return !parameter.dtype && !parameter.any_dtype;
}

/// Checks the call, provides its outputs, promotes, broadcasts, resolves overlap, and routes it.
void execute_in_general(const Call& call);

}  // namespace tenon::detail
