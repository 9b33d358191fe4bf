#pragma once

#include "cases/backend_info.hpp"

namespace tenon::cli {

/// For `tenon ops`: the ops that the plugin adds, and the kernels that are switched off.
void print_own_ops(const conformance::BackendInfo& backend);

}  // namespace tenon::cli
