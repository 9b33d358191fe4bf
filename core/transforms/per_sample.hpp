#pragma once

#include <tenon/per_sample_grads.hpp>

#include "dispatch/op.hpp"

namespace tenon::detail {

/// The per-sample gradients of a call of a built-in layer, whose input 0 is the batch.
struct LayerRule {
  /// Which inputs it gives gradients for.
  std::vector<size_t> parameters;
  /// From input 0 and the result's gradient to those of `parameters[i]`.
  std::function<Tensor(size_t i, const Tensor& x, const Tensor& gradient)> gradients;
};

/// Nothing if the op has none.
std::optional<LayerRule> rule_for(const Call& call);

}  // namespace tenon::detail
