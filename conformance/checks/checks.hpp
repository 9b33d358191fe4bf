// Running one case in this process. A check passes by returning, and otherwise throws a Verdict.
#pragma once

#include "checks/operands.hpp"

namespace tenon::conformance {

/// Opens the selected backend's device if the case needs it. Never throws.
Result run_case(const Case& c);

/// Where a call through core went.
struct Reach {
  Route route = Route::native;
  bool any_kernel_ran = false;
  bool own_kernel_ran = false;
  bool own_kernel_declined = false;
  /// As in KernelWatch.
  uint32_t inexact = 0;
  bool met_unfit_value = false;
};

/// These fill in `operands` as they go, for the report of a failure.
void check_kernel(const Op& op, const Case& c, HostOperands& operands);
void check_op(const Op& op, const Case& c, HostOperands& operands, Reach& reach);
void check_vmap(const Op& op, const Case& c, HostOperands& operands, Reach& reach);

void check_giant(const Op& op, const Case& c);

/// The selected plugin's entry that a case of the kernel tier is about.
const TenonKernel& entry_of(const Case& c);

bool has_planted_value(const Case& c);

}  // namespace tenon::conformance
