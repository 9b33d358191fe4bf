#include <fmt/ranges.h>

#include <algorithm>

#include "cases/catalog.hpp"
#include "cases/doubtful_entries.hpp"
#include "command.hpp"
#include "kernel_dtypes.hpp"
#include "ops/description.hpp"
#include "options.hpp"
#include "reports/routes.hpp"
#include "runner/child_roles.hpp"
#include "runner/text.hpp"
#include "runner/worker_pool.hpp"
#include "runtime/dtypes.hpp"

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

std::string kernel_count(const BackendInfo& backend, detail::OpKind kind) {
  int all = 0;
  int present = 0;
  for (const LabelledOp& op : labelled_ops()) {
    all += op.op.kind == kind ? 1 : 0;
    present += op.op.kind == kind && kernel_dtypes(backend, op.op) != 0 ? 1 : 0;
  }
  return fmt::format("{} of {}", present, all);
}

/// What the ops' plain samples showed.
struct Survey {
  Routes routes;
  std::map<std::string, TenonDTypes> failing;
  std::string causes;
};

/// Of all ops, if `subjects` names none.
Survey survey(const BackendInfo& backend, std::vector<std::string> subjects, Seconds timeout) {
  std::vector<Case> cases =
      select_cases(backend, {.subjects = std::move(subjects), .tiers = {Tier::op}});
  std::erase_if(cases, [](const Case& c) { return !c.typical; });
  // The question is where ops would run, even if the user forbids the host.
  setenv("TENON_FALLBACK", "allow", 1);
  WorkerPool pool(0, timeout);
  for (const Case& c : cases) {
    pool.submit(c);
  }
  Survey found;
  for (const Case& c : cases) {
    if (const Result result = *pool.wait_for(c); result.outcome == Outcome::failed) {
      if (!found.failing.contains(c.subject)) {
        found.causes += fmt::format("FAILED {}: {}\n", c.name, result.message);
      }
      found.failing[c.subject] |= detail::set_of(c.dtype);
    } else {
      found.routes.note(make_record(c, result));
    }
  }
  if (const std::optional<std::string> failure = pool.finish()) {
    found.causes += fmt::format("FAILED at exit: {}\n", *failure);
  }
  return found;
}

/// The ops that the plugin adds, and the kernels that are switched off.
void print_own_ops(const BackendInfo& backend) {
  if (!backend.vendor_ops.empty()) {
    fmt::print("\nIts own ops, which conformance does not check:\n");
  }
  for (const VendorOpDescription& op : backend.vendor_ops) {
    TenonDTypes native = 0;
    for (const KernelDescription& kernel : backend.kernels) {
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
    fmt::print("\n{}\n", describe_disabled(backend.disabled_kernels));
  }
}

void print_all(const BackendInfo& backend, const Survey& found) {
  constexpr std::string_view kRow = "{:<30} {:<10} {:<17} {}\n";
  fmt::print(kRow, "Op", "Kind", "Dtypes",
             fmt::format("Route on {}:{}", backend.name, backend.selected));
  for (const LabelledOp& op : labelled_ops()) {
    std::string route = route_summary(found.routes.of(op.label));
    if (found.failing.contains(op.label)) {
      route += fmt::format("{}FAILS in {}", route.empty() ? "" : "; ",
                           dtype_summary(found.failing.at(op.label)));
    } else if (op.op.optional && kernel_dtypes(backend, op.op) == 0) {
      route = "host";
    } else if (!why_out_of_reach(backend, op.op).empty()) {
      route = "no case on this device";
    } else if (route.empty()) {
      route = op.op.samples.empty() ? "no sample to run" : "no dtype on this device";
    }
    fmt::print(kRow, op.label, to_string(op.op.kind), dtype_summary(op.op.dtypes), route);
  }
  fmt::print("\n{} has kernels for {} primitives, {} fused ops and {} optional ops.\n",
             backend.name, kernel_count(backend, detail::OpKind::primitive),
             kernel_count(backend, detail::OpKind::fused),
             kernel_count(backend, detail::OpKind::optional));
  print_own_ops(backend);
}

std::vector<std::string> primitives() {
  std::vector<std::string> labels;
  for (const LabelledOp& op : labelled_ops()) {
    if (op.op.kind == detail::OpKind::primitive) {
      labels.push_back(op.label);
    }
  }
  return labels;
}

void print_missing(const BackendInfo& backend, const Survey& found) {
  std::string rows;
  int missing = 0;
  for (const std::string& label : primitives()) {
    const TenonDTypes on_host = found.routes.of(label)[static_cast<size_t>(Route::host)];
    if (on_host != 0) {
      const TenonDTypes declined = on_host & kernel_dtypes(backend, op_labelled(label));
      rows += fmt::format(
          "{:<13} {}{}\n", label, dtype_summary(on_host),
          declined != 0 ? fmt::format(" (despite its kernel in {})", dtype_summary(declined)) : "");
      ++missing;
    }
  }
  if (missing == 0) {
    fmt::print("No primitive runs on the host, in any dtype of {}:{}.\n", backend.name,
               backend.selected);
    return;
  }
  fmt::print(
      "{:<13} Dtypes that run on the host\n{}\n{} of {} primitives still need a kernel on {}:{}. "
      "`tenon ops --describe OP` starts one.\n",
      "Primitive", rows, missing, primitives().size(), backend.name, backend.selected);
}

void print_missing_optional(const BackendInfo& backend) {
  std::vector<std::string> labels;
  for (const LabelledOp& op : labelled_ops()) {
    if (op.op.optional && kernel_dtypes(backend, op.op) == 0) {
      labels.push_back(op.label);
    }
  }
  if (!labels.empty()) {
    fmt::print("Optional, and on the host without a kernel: {}.\n", fmt::join(labels, ", "));
  }
}

struct OpsOptions {
  double timeout = kDefaultTimeout;
  bool missing = false;
  std::string described;
  Language language = Language::cpp;
};

int list_ops(const OpsOptions& options) {
  const Seconds timeout(options.timeout);
  const BackendInfo backend = require_selected(timeout);
  warn_of_doubts(backend);
  std::vector<std::string> subjects = options.missing ? primitives() : std::vector<std::string>();
  // A device without floats has no case of some.
  std::erase_if(subjects, [&](const std::string& label) {
    return (op_labelled(label).dtypes & backend.device().dtypes) == 0;
  });
  const Survey found = survey(backend, std::move(subjects), timeout);
  if (options.missing) {
    print_missing(backend, found);
    print_missing_optional(backend);
  } else {
    print_all(backend, found);
  }
  if (!found.causes.empty()) {
    fmt::print("\n{}`tenon conform --op NAME` says more.\n", found.causes);
  }
  return found.causes.empty() ? 0 : 1;
}

const Command ops_command("ops", [](CLI::App& command) -> Action {
  const auto options = std::make_shared<OpsOptions>();
  command.description("List the ops and their routes on the selected backend, or describe one");
  CLI::Option* missing = command.add_flag("--missing", options->missing,
                                          "Only the primitives and optional ops on the host");
  CLI::Option* describe =
      add_text(command, "--describe", options->described, "OP",
               "Print its contract, a kernel to fill in, and the command that checks it")
          ->excludes(missing);
  add_language(command, options->language, "That kernel's language (default: cpp)")
      ->needs(describe);
  add_seconds(command, "--timeout", options->timeout,
              "Give up on a sample that takes longer (default: 60)");
  return [=] {
    if (describe->count() == 0) {
      return list_ops(*options);
    }
    fmt::print("{}", describe_op(options->described, options->language));
    return 0;
  };
});

}  // namespace
}  // namespace tenon::cli
