#pragma once

#include <tenon/tensor.hpp>
#include <vector>

namespace tenon::python {

/// All that have a Python object. It needs the GIL.
std::vector<Tensor> live_tensors();

}  // namespace tenon::python
