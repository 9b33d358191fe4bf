// Ops by the names that people type.
#pragma once

#include <string>
#include <vector>

#include "cases/op_labels.hpp"

namespace tenon::cli {

/// The op with kernels of that name, or else every overload. Throws SetupError, which starts with
/// `flag` and suggests the nearest names.
std::vector<const conformance::LabelledOp*> ops_named(const std::string& name,
                                                      const std::string& flag);

}  // namespace tenon::cli
