#include <fmt/ranges.h>

#include <algorithm>

#include "cases/catalog.hpp"
#include "command.hpp"
#include "options.hpp"
#include "own_ops.hpp"
#include "reports/routes.hpp"
#include "runner/child_roles.hpp"
#include "runner/text.hpp"
#include "runner/worker_pool.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;

std::string route_summary(const Routes::DTypesByRoute& dtypes) {
  const bool one = std::ranges::count(dtypes, TenonDTypes{0}) == std::ssize(dtypes) - 1;
  std::vector<std::string> parts;
  for (size_t route = 0; route < dtypes.size(); ++route) {
    if (dtypes[route] != 0) {
      parts.push_back(std::string(names_of(Route{})[route]) +
                      (one ? "" : " in " + dtype_summary(dtypes[route])));
    }
  }
  return fmt::to_string(fmt::join(parts, "; "));
}

bool has_kernel(const BackendInfo& backend, const Op& op) {
  return std::ranges::any_of(backend.kernels, [&](const KernelDescription& kernel) {
    return kernel.op == op.id && (kernel.dtypes & op.dtypes & backend.device().dtypes) != 0;
  });
}

std::string kernel_count(const BackendInfo& backend, detail::OpKind kind) {
  int all = 0;
  int present = 0;
  for (const LabelledOp& op : labelled_ops()) {
    all += op.op.kind == kind ? 1 : 0;
    present += op.op.kind == kind && has_kernel(backend, op.op) ? 1 : 0;
  }
  return fmt::format("{} of {}", present, all);
}

/// Returns whether every sample gave the right result.
bool list_ops(double timeout) {
  const BackendInfo backend = require_selected(Seconds(timeout));
  std::vector<Case> cases = select_cases(backend, {.tiers = {Tier::op}});
  std::erase_if(cases, [](const Case& c) { return !c.typical; });
  // The question is where ops would run, even if the user forbids the host.
  setenv("TENON_FALLBACK", "allow", 1);
  WorkerPool pool(0, Seconds(timeout));
  for (const Case& c : cases) {
    pool.submit(c);
  }
  Routes routes;
  std::map<std::string, TenonDTypes> failing;
  std::string causes;
  for (const Case& c : cases) {
    if (const Result result = *pool.wait_for(c); result.outcome == Outcome::failed) {
      if (!failing.contains(c.subject)) {
        causes += fmt::format("FAILED {}: {}\n", c.name, result.message);
      }
      failing[c.subject] |= detail::set_of(c.dtype);
    } else {
      routes.note(make_record(c, result));
    }
  }
  if (const std::optional<std::string> failure = pool.finish()) {
    causes += fmt::format("FAILED at exit: {}\n", *failure);
  }

  constexpr std::string_view kRow = "{:<30} {:<10} {:<17} {}\n";
  fmt::print(kRow, "Op", "Kind", "Dtypes",
             fmt::format("Route on {}:{}", backend.name, backend.selected));
  for (const LabelledOp& op : labelled_ops()) {
    std::string route = route_summary(routes.of(op.label));
    if (failing.contains(op.label)) {
      route +=
          fmt::format("{}FAILS in {}", route.empty() ? "" : "; ", dtype_summary(failing[op.label]));
    } else if (route.empty()) {
      route = op.op.samples.empty() ? "no sample to run" : "no dtype on this device";
    }
    fmt::print(kRow, op.label, to_string(op.op.kind), dtype_summary(op.op.dtypes), route);
  }
  fmt::print("\n{} has kernels for {} primitives and {} fused ops.\n", backend.name,
             kernel_count(backend, detail::OpKind::primitive),
             kernel_count(backend, detail::OpKind::fused));
  print_own_ops(backend);
  if (!causes.empty()) {
    fmt::print("\n{}`tenon conform --op NAME` says more.\n", causes);
  }
  return causes.empty();
}

const Command ops_command("ops", [](CLI::App& command) -> Action {
  const auto timeout = std::make_shared<double>(kDefaultTimeout);
  command.description("List the ops and their routes on the selected backend");
  add_seconds(command, "--timeout", *timeout,
              "Give up on a sample that takes longer (default: 60)");
  return [=] { return list_ops(*timeout) ? 0 : 1; };
});

}  // namespace
}  // namespace tenon::cli
