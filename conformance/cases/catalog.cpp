#include "cases/catalog.hpp"

#include <algorithm>

#include "cases/random.hpp"
#include "rules/rule.hpp"
#include "runner/text.hpp"

namespace tenon::conformance {
namespace {

using detail::contains;
using detail::fail;

bool admits(const auto& list, const auto& value) {
  return list.empty() || std::ranges::find(list, value) != list.end();
}

void check_selection(const BackendInfo& backend, const Selection& selection) {
  for (const std::string& subject : selection.subjects) {
    const auto is_op = [&](const LabelledOp& op) {
      return op.label == subject || op.op.name == subject;
    };
    if (std::ranges::none_of(labelled_ops(), is_op) &&
        std::ranges::count(all_rules(), subject, &Rule::number) == 0) {
      fail<SetupError>("--op {}: there is no such op or rule. `tenon ops` lists the ops.", subject);
    }
  }
  for (const DType dtype : selection.dtypes) {
    if (!contains(backend.device().dtypes, dtype)) {
      fail<SetupError>("--dtype {}: {} does not have it. It has {}.", dtype, backend.path,
                       detail::dtype_names(backend.device().dtypes));
    }
  }
}

void generate_runtime_cases(const BackendInfo& backend, const Selection& selection,
                            const CaseSink& sink) {
  for (const Rule& rule : all_rules()) {
    if (admits(selection.subjects, rule.number) && (!rule.applies || rule.applies(backend))) {
      const std::string name = case_name(rule);
      sink({.name = name,
            .seed = Random(selection.seed, name).bits(),
            .tier = Tier::runtime,
            .subject = std::string(rule.number),
            .needs_closed_device = rule.needs_closed_device});
    }
  }
}

}  // namespace

std::vector<Case> select_cases(const BackendInfo& backend, const Selection& selection) {
  check_selection(backend, selection);
  std::vector<Case> cases;
  const CaseSink sink = [&](Case c) {
    if (admits(selection.names, c.name)) {
      cases.push_back(std::move(c));
    }
  };
  if (admits(selection.tiers, Tier::runtime) && selection.dtypes.empty()) {
    generate_runtime_cases(backend, selection, sink);
  }
  for (const Tier tier : {Tier::kernel, Tier::op}) {
    const auto generate = tier == Tier::kernel ? generate_kernel_cases : generate_op_cases;
    for (const LabelledOp& op : labelled_ops()) {
      if (!admits(selection.tiers, tier) || op.op.samples.empty() ||
          !(admits(selection.subjects, op.label) || admits(selection.subjects, op.op.name))) {
        continue;
      }
      for (const DType dtype : kAllDTypes) {
        if (admits(selection.dtypes, dtype) &&
            contains(op.op.dtypes & backend.device().dtypes, dtype)) {
          generate(backend, op, dtype, selection.seed, sink);
        }
      }
    }
  }
  for (const std::string& name : selection.names) {
    if (std::ranges::count(cases, name, &Case::name) == 0) {
      fail<SetupError>("--case {}: {} has no such case. --list shows the names.", name,
                       backend.path);
    }
  }
  for (const std::string& subject : selection.subjects) {
    const auto applies = [&](const Rule& rule) {
      return rule.number == subject && (!rule.applies || rule.applies(backend));
    };
    if (std::ranges::count(all_rules(), subject, &Rule::number) == 0 ||
        std::ranges::any_of(all_rules(), applies)) {
      continue;
    }
    const bool of_streams = subject.starts_with("STREAM") || subject.starts_with("EVENT");
    const std::string message =
        fmt::format("--op {}: the rule does not apply to {}, {}", subject, backend.path,
                    of_streams && !backend.asynchronous
                        ? "whose device is synchronous"
                        : "which lacks the optional function or flag that the rule is about");
    if (cases.empty()) {
      throw SetupError(message);
    }
    fmt::print(stderr, "tenon: {}\n", printable(message));
  }
  if (cases.empty()) {
    fail<SetupError>("no case for {} matches the filters", backend.path);
  }
  return cases;
}

}  // namespace tenon::conformance
