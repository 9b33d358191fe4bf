#pragma once

#include "dispatch/op.hpp"

namespace tenon::detail {

/// The shape rule of a DeclaredOp: it asks the plugin, and checks the answer.
void infer_vendor_shapes(const Call& call, Inferred& result);

}  // namespace tenon::detail
