// Casts between float32 and the bytes of float8, made of primitives. They reinterpret no buffer,
// and are exact where functions are approximate and subnormals are flushed.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

/// The bytes, as uint8.
Tensor float8_encoded(const Tensor& values, DType dtype);
Tensor float8_decoded(const Tensor& bytes, DType dtype);

}  // namespace tenon::detail
