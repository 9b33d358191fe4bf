#include "checks/checks.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "checks/kernel_watch.hpp"
#include "checks/verdict.hpp"
#include "graphs/subgraphs.hpp"
#include "models/models.hpp"
#include "rules/rule.hpp"
#include "runtime/device_state.hpp"
#include "runtime/discovery.hpp"
#include "validation/validation.hpp"

namespace tenon::conformance {
namespace {

using FallbackCounts = decltype(fallback_counts());

std::string fallen_back_since(FallbackCounts before) {
  std::vector<std::string> names;
  for (const auto& [name, count] : fallback_counts()) {
    if (count > before[name]) {
      names.emplace_back(name);
    }
  }
  return names.empty() ? "it" : fmt::to_string(fmt::join(names, ", "));
}

/// A round trip passes through a dtype that none of its operands shows. Any other op that asks for
/// a dtype that the device lacks is at fault.
bool lacks_dtype_in_between(const Op& op) {
  if (op.name == "quantize_per_channel_round_trip") {
    return !default_device().supports(kInt8);
  }
  return (op.name == "float8_round_trip" || op.name == "quantize_per_tensor_round_trip") &&
         !default_device().supports(kUInt8);
}

void note_reach(const Op& op, const Case& c, const Reach& reach, FallbackCounts before,
                Result& result) {
  result.route = reach.route;
  const bool needs_own = op.kind == detail::OpKind::primitive || op.optional;
  result.checked_device =
      !c.has_empty_operand() && (needs_own ? reach.own_kernel_ran : reach.any_kernel_ran);
  if (result.outcome != Outcome::passed) {
    return;
  }
  if (reach.route == Route::host) {
    result.outcome = Outcome::skipped;
    result.message = fallen_back_since(std::move(before)) + " ran on the host";
  } else if (c.typical && op.id == TENON_OP_COPY && reach.route == Route::native &&
             !reach.own_kernel_ran) {
    // The allocator copied the bytes. That serves no other layout, so it is not the op's route.
    const bool has_kernel = !default_device().state().kernels(op.id, c.dtype).empty();
    result.route = has_kernel && !reach.own_kernel_declined ? Route::adapted : Route::host;
  }
}

}  // namespace

const TenonKernel& entry_of(const Case& c) {
  static const detail::Plugin& plugin = detail::selected_backend().plugin;
  return plugin.kernels.at(c.entry);
}

bool has_planted_value(const Case& c) {
  // A program's own operands may hold anything.
  return c.recorded || std::ranges::any_of(
                           c.inputs, [](const OperandSpec& in) { return in.planted.has_value(); });
}

Result run_case(const Case& c) {
  Result result;
  HostOperands operands;
  Reach reach;
  const Op* op = nullptr;
  FallbackCounts fallbacks = fallback_counts();
  try {
    watch_kernels();
    if (c.tier == Tier::runtime) {
      check_rule(c);
    } else if (c.subject == kSubgraphs) {
      check_subgraphs(c);
    } else if (c.tier == Tier::model) {
      check_model(c, result.route);
    } else if (op = &op_labelled(c.subject); c.is_giant()) {
      check_giant(*op, c);
    } else if (c.tier == Tier::kernel) {
      check_kernel(*op, c, operands);
    } else if (lacks_dtype_in_between(*op)) {
      inapplicable("the device lacks the dtype in between");
    } else if (c.is_mapped()) {
      check_vmap(*op, c, operands, reach);
    } else {
      check_op(*op, c, operands, reach);
    }
  } catch (const Verdict& verdict) {
    result.outcome = verdict.outcome;
    result.message = verdict.message;
    result.intermittent = verdict.intermittent;
    result.operands = verdict.operands;
  } catch (const std::exception& error) {
    result.outcome = Outcome::failed;
    result.message = error.what();
  }
  if (std::string broken = detail::take_plugin_violation(); !broken.empty()) {
    result.outcome = Outcome::failed;
    result.message = std::move(broken);
  }
  if (c.tier == Tier::op && op != nullptr) {
    note_reach(*op, c, reach, std::move(fallbacks), result);
  }
  if (result.outcome == Outcome::failed && op != nullptr) {
    result.operands = describe(*op, c, operands);
  }
  return result;
}

}  // namespace tenon::conformance
