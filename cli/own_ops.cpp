#include "own_ops.hpp"

#include <fmt/format.h>

#include "runtime/dtypes.hpp"

namespace tenon::cli {

void print_own_ops(const conformance::BackendInfo& backend) {
  if (!backend.vendor_ops.empty()) {
    fmt::print("\nIts own ops, which conformance does not check:\n");
  }
  for (const conformance::VendorOpDescription& op : backend.vendor_ops) {
    TenonDTypes native = 0;
    for (const conformance::KernelDescription& kernel : backend.kernels) {
      native |= kernel.op == op.op ? kernel.dtypes & op.dtypes & backend.device().dtypes : 0;
    }
    fmt::print("{}\n  {}{}\n", op.signature,
               native == 0 ? "no kernel" : "kernels for " + detail::dtype_names(native),
               op.backward.empty() ? "" : "; its backward op is " + op.backward);
    if (!op.doc.empty()) {
      fmt::print("  {}\n", op.doc);
    }
  }
  if (!backend.disabled_kernels.empty()) {
    fmt::print("\n{}\n", conformance::describe_disabled(backend.disabled_kernels));
  }
}

}  // namespace tenon::cli
