// The fused ops that optimizers are made of.
#pragma once

#include "dispatch/op.hpp"

namespace tenon::detail {

extern const Op sgd_step_op;
extern const Op sgd_momentum_step_op;
extern const Op adam_step_op;
extern const Op amsgrad_step_op;

}  // namespace tenon::detail
