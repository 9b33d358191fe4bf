// Ops can share a name, so cases know them by a label: the name, then `_composite` for a function
// that wraps the op of that name, and `_2`, `_3` for overloads.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dispatch/op.hpp"

namespace tenon::conformance {

using detail::Op;

struct LabelledOp {
  std::string label;
  const Op& op;
};

/// In the order of all_ops().
const std::vector<LabelledOp>& labelled_ops();

/// Throws Error if there is none.
const Op& op_labelled(std::string_view label);

}  // namespace tenon::conformance
