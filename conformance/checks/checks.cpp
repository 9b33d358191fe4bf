#include "checks/checks.hpp"

#include <algorithm>

#include "checks/verdict.hpp"
#include "rules/rule.hpp"

namespace tenon::conformance {

bool has_planted_value(const Case& c) {
  return std::ranges::any_of(c.inputs,
                             [](const OperandSpec& in) { return in.planted.has_value(); });
}

Result run_case(const Case& c) {
  Result result;
  HostOperands operands;
  const Op* op = nullptr;
  try {
    if (c.tier == Tier::runtime) {
      check_rule(c);
    } else if (op = &op_labelled(c.subject); c.tier == Tier::kernel) {
      check_kernel(*op, c, operands);
    } else {
      check_op(*op, c, operands, result.route);
    }
  } catch (const Verdict& verdict) {
    result.outcome = verdict.outcome;
    result.message = verdict.message;
  } catch (const std::exception& error) {
    result.outcome = Outcome::failed;
    result.message = error.what();
  }
  if (result.outcome == Outcome::passed && result.route == Route::host) {
    result.outcome = Outcome::skipped;
    result.message = "it ran on the host";
  }
  if (result.outcome == Outcome::failed && op != nullptr) {
    result.operands = describe(*op, c, operands);
  }
  return result;
}

}  // namespace tenon::conformance
