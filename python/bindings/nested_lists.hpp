#pragma once

#include "bindings.hpp"

namespace tenon::python {

/// A new tensor from a number or nested sequences of them. Without `wanted`, Python's floats become
/// float32 and its integers int64.
Tensor from_nested(nb::handle data, std::optional<DType> wanted, Device device);

}  // namespace tenon::python
