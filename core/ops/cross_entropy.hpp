// The fused op behind cross_entropy.
#pragma once

#include "dispatch/op.hpp"

namespace tenon::detail {

extern const Op cross_entropy_op;

}  // namespace tenon::detail
