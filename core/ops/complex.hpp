// Complex tensors from real ones, for derivatives.
#pragma once

#include <tenon/tensor.hpp>

namespace tenon::detail {

/// view_as_complex, of a copy if the layout allows no view.
Tensor from_pairs(const Tensor& pairs);

}  // namespace tenon::detail
