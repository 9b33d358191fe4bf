#pragma once

#include "cases/backend_info.hpp"
#include "dispatch/op.hpp"

namespace tenon::cli {

/// The dtypes in which the selected device has a kernel for the op.
inline TenonDTypes kernel_dtypes(const conformance::BackendInfo& backend, const detail::Op& op) {
  TenonDTypes declared = 0;
  for (const conformance::KernelDescription& kernel : backend.kernels) {
    declared |= kernel.op == op.id ? kernel.dtypes : 0;
  }
  return declared & op.dtypes & backend.device().dtypes;
}

}  // namespace tenon::cli
