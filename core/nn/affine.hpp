#pragma once

#include <tenon/tensor.hpp>

namespace tenon::detail {

/// The default of linear and convolution layers: both uniform within 1 / sqrt(fan_in). The bias may
/// be undefined.
void reset_affine(const Tensor& weight, const Tensor& bias);

}  // namespace tenon::detail
