#pragma once

#include <string>
#include <tenon/tensor.hpp>

namespace tenon::detail {

/// A copy of a saved entry of `param`'s state, in the form that optim::ParamState describes. Throws
/// ValueError if its shape does not fit.
Tensor restored_state(const Tensor& param, const std::string& name, const Tensor& saved);

}  // namespace tenon::detail
