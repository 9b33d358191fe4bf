#include "cases/catalog.hpp"

#include <tenon/extensions/graph.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "cases/random.hpp"
#include "exercises/exercises.hpp"
#include "graphs/subgraphs.hpp"
#include "models/models.hpp"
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
    if (std::ranges::none_of(labelled_ops(), is_op) && !is_model(subject) &&
        subject != kSubgraphs && std::ranges::count(all_rules(), subject, &Rule::number) == 0) {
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

void generate_runtime_cases(const BackendInfo& backend, const Selection& selection, Level level,
                            const CaseSink& sink) {
  for (const Rule& rule : all_rules()) {
    if (rule.level <= level && admits(selection.subjects, rule.number) &&
        (!rule.applies || rule.applies(backend))) {
      const std::string name = case_name(rule);
      sink({.name = name,
            .seed = Random(selection.seed, name).bits(),
            .tier = Tier::runtime,
            .subject = std::string(rule.number),
            .needs_closed_device = rule.process != Process::shared,
            .numerics = backend.device().numerics,
            .level = rule.level});
    }
  }
}

std::vector<Scope> selected_scopes(const BackendInfo& backend, const Selection& selection) {
  std::vector<Scope> scopes;
  for (const Tier tier : {Tier::kernel, Tier::op}) {
    for (const LabelledOp& op : labelled_ops()) {
      if (!admits(selection.tiers, tier) ||
          !(admits(selection.subjects, op.label) || admits(selection.subjects, op.op.name))) {
        continue;
      }
      for (const DType dtype : detail::kAllDTypes) {
        if (admits(selection.dtypes, dtype)) {
          std::ranges::move(scopes_of(backend, tier, op, dtype, selection.seed),
                            std::back_inserter(scopes));
        }
      }
    }
  }
  return scopes;
}

/// The number in the name of one of the scope's drawn cases.
std::optional<uint64_t> fuzz_number(const Scope& scope, std::string_view name) {
  constexpr std::string_view kFuzz = "fuzz";
  if (!name.starts_with(scope.prefix) || !name.substr(scope.prefix.size()).starts_with(kFuzz)) {
    return std::nullopt;
  }
  name.remove_prefix(scope.prefix.size() + kFuzz.size());
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(name.begin(), name.end(), number);
  return error == std::errc() && end == name.end() ? std::optional(number) : std::nullopt;
}

/// Why a filter leaves nothing of an op or a model, or of all of them.
std::string why_nothing(const Selection& selection) {
  if (selection.level == Level::smoke) {
    return "--level smoke checks only the rules and the plugin's own kernels";
  }
  if (!admits(selection.tiers, Tier::op) && admits(selection.tiers, Tier::kernel)) {
    return "--tier kernel checks only the plugin's own kernels";
  }
  if (!selection.dtypes.empty()) {
    return "none is in the dtypes of --dtype";
  }
  return selection.tiers.empty() ? "none is in the device's dtypes, at this --level"
                                 : "none is in the tiers of --tier";
}

/// A list of ops is not passed by some of them.
void require_each_subject(const BackendInfo& backend, const Selection& selection,
                          const std::vector<Case>& cases) {
  for (const std::string& subject : selection.subjects) {
    const auto is_of_it = [&](const Case& c) {
      return c.subject == subject || (c.is_of_op() && op_labelled(c.subject).name == subject);
    };
    const auto has_no_cases = [&](const LabelledOp& labelled) {
      return labelled.label == subject && labelled.op.samples.empty();
    };
    // One list may serve a run for each dtype, although some of its ops lack some of those.
    const auto lacks_the_dtypes = [&](const LabelledOp& labelled) {
      const auto takes = [&](DType dtype) { return contains(labelled.op.dtypes, dtype); };
      return labelled.label == subject && !selection.dtypes.empty() &&
             std::ranges::none_of(selection.dtypes, takes);
    };
    if (std::ranges::count(all_rules(), subject, &Rule::number) == 0 &&
        std::ranges::none_of(cases, is_of_it) &&
        std::ranges::none_of(labelled_ops(), lacks_the_dtypes)) {
      if (subject == kSubgraphs && !backend.has_extension(TENON_GRAPH_NAME)) {
        fail<SetupError>("--op {}: {} lacks the extension {}", subject, backend.path,
                         TENON_GRAPH_NAME);
      }
      if (std::ranges::any_of(labelled_ops(), has_no_cases)) {
        fail<SetupError>(
            "--op {}: this op has no kernels and no cases of its own. Name the ops that it calls; "
            "`tenon ops` lists those with kernels.",
            subject);
      }
      for (const LabelledOp& labelled : labelled_ops()) {
        const std::string why =
            labelled.label == subject ? why_out_of_reach(backend, labelled.op) : "";
        if (!why.empty()) {
          fail<SetupError>("--op {}: {} {}, so there is nothing to check", subject, backend.path,
                           why);
        }
      }
      fail<SetupError>("--op {}: no case of it for {} matches the filters: {}", subject,
                       backend.path, why_nothing(selection));
    }
  }
}

}  // namespace

std::vector<Case> matching_cases(const BackendInfo& backend, const Selection& selection) {
  std::vector<Case> cases;
  // A rerun may name every case that there is.
  const std::set<std::string> names(selection.names.begin(), selection.names.end());
  const CaseSink sink = [&](Case c) {
    if (names.empty() || names.contains(c.name)) {
      cases.push_back(std::move(c));
    }
  };
  const Level level = selection.names.empty() ? selection.level : Level::full;
  if (admits(selection.tiers, Tier::runtime) && selection.dtypes.empty()) {
    generate_runtime_cases(backend, selection, level, sink);
  }
  for (const Scope& scope : selected_scopes(backend, selection)) {
    bool wanted = selection.names.empty();
    for (auto name = names.lower_bound(scope.prefix);
         name != names.end() && name->starts_with(scope.prefix); ++name) {
      if (const std::optional<uint64_t> number = fuzz_number(scope, *name)) {
        sink(draw_case(scope, *number));
      } else {
        wanted = true;
      }
    }
    if (wanted) {
      (scope.tier == Tier::kernel ? generate_kernel_cases : generate_op_cases)(scope, level, sink);
    }
  }
  std::vector<Case> programs = model_cases(backend.device(), selection.seed);
  std::ranges::move(subgraph_cases(backend, selection.seed), std::back_inserter(programs));
  for (const Case& c : programs) {
    if (c.level <= level && admits(selection.tiers, Tier::model) &&
        admits(selection.subjects, c.subject) && admits(selection.dtypes, c.dtype)) {
      sink(c);
    }
  }
  return cases;
}

std::vector<Case> select_cases(const BackendInfo& backend, const Selection& selection) {
  check_selection(backend, selection);
  std::vector<Case> cases = matching_cases(backend, selection);
  std::set<std::string_view> unknown(selection.names.begin(), selection.names.end());
  for (const Case& c : cases) {
    unknown.erase(c.name);
  }
  if (!unknown.empty()) {
    fail<SetupError>("--case {}: {} has no such case. --list shows the names.", *unknown.begin(),
                     backend.path);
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
  if (selection.names.empty()) {
    require_each_subject(backend, selection, cases);
  }
  if (cases.empty()) {
    fail<SetupError>("no case for {} matches the filters: {}", backend.path,
                     why_nothing(selection));
  }
  return cases;
}

void most_telling_first(std::vector<Case>& cases) {
  std::map<std::pair<int, std::string_view>, int64_t> turns;
  std::vector<std::tuple<int, int64_t, size_t>> order;
  for (size_t i = 0; i < cases.size(); ++i) {
    const Case& c = cases[i];
    // A failure of the runtime tier explains all others.
    order.emplace_back(c.priority, c.tier == Tier::runtime ? 0 : ++turns[{c.priority, c.subject}],
                       i);
  }
  std::ranges::sort(order);
  std::vector<Case> sorted;
  for (const auto& [priority, turn, position] : order) {
    sorted.push_back(std::move(cases[position]));
  }
  cases = std::move(sorted);
}

Fuzzer::Fuzzer(const BackendInfo& backend, const Selection& selection) {
  check_selection(backend, selection);
  for (const Scope& scope : selected_scopes(backend, selection)) {
    if (variety_of(scope.op.op) == Variety::samples) {
      continue;
    }
    // Composites are many, and reach the plugin only through the others.
    for (int weight = scope.op.op.has_kernels() ? 8 : 1; weight > 0; --weight) {
      scopes_.push_back(scope);
    }
  }
  if (scopes_.empty()) {
    fail<SetupError>("the filters leave no op of {} to draw cases for", backend.path);
  }
}

Case Fuzzer::draw(uint64_t number) const {
  return draw_case(Random(scopes_[0].seed, "scope", number).pick(scopes_), number);
}

}  // namespace tenon::conformance
