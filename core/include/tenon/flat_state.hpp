#pragma once

#include <map>
#include <string>
#include <tenon/tensor.hpp>

namespace tenon {

/// What an optimizer, a schedule or a scaler needs to resume, in the form that a checkpoint stores.
/// A name is the path through PyTorch's nested state dict, joined by dots: `state.3.exp_avg`,
/// `param_groups.0.betas.1`. A flag is 0 or 1.
struct FlatState {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, double> numbers;
};

}  // namespace tenon
