// Gradient clipping. Parameters without a gradient are passed over.
#pragma once

#include <tenon/tensor.hpp>

namespace tenon::nn::utils {

/// Scales the gradients in place so that their norm, as one vector, is at most `max_norm`, and
/// returns the norm that they had. If that is NaN or infinite, `error_if_nonfinite` throws before
/// anything changes; only then does the call wait for the device.
Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type = 2,
                       bool error_if_nonfinite = false);

/// Clamps the gradients in place to [-clip_value, clip_value].
void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value);

}  // namespace tenon::nn::utils
