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
};

/// These fill in `operands` as they go, for the report of a failure.
void check_kernel(const Op& op, const Case& c, HostOperands& operands);
void check_op(const Op& op, const Case& c, HostOperands& operands, Reach& reach);

bool has_planted_value(const Case& c);

}  // namespace tenon::conformance
