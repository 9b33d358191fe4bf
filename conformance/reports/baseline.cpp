#include "reports/baseline.hpp"

#include <algorithm>

#include "cases/op_labels.hpp"
#include "runner/text.hpp"

namespace tenon::conformance {
namespace {

bool has(const auto& list, const auto& value) { return std::ranges::count(list, value) != 0; }

/// Whether the plan would choose this case of the baseline, if the backend still had it.
bool asks_for(const Plan& plan, const Plan& old, const Record& record) {
  const Selection& selection = plan.selection;
  // A case that is asked for by name is there, or the run does not start.
  if (plan.fuzz > 0 || old.fuzz > 0 || !selection.names.empty()) {
    return false;
  }
  Level level = old.selection.names.empty() ? old.selection.level : Level::full;
  if (record.membership && record.membership->required) {
    level = std::min(level, Level::standard);
  }
  const auto is_subject = [&](const LabelledOp& op) {
    return op.label == record.subject && has(selection.subjects, op.op.name);
  };
  const std::optional<DType> dtype = from_name<DType>(record.dtype);
  return level <= selection.level &&
         (selection.tiers.empty() || has(selection.tiers, record.tier)) &&
         (selection.dtypes.empty() || (dtype && has(selection.dtypes, *dtype))) &&
         (selection.subjects.empty() || has(selection.subjects, record.subject) ||
          std::ranges::any_of(labelled_ops(), is_subject)) &&
         (!plan.profile || (record.membership && record.membership->profile <= *plan.profile));
}

/// Whether a case that the report asks for and lacks has gone with a kernel, dtype or function.
bool is_gone(const Report& baseline, const Report& report, const std::string& name,
             const Record& record) {
  if (!record.dtype.empty() && !has(report.candidate.dtypes, record.dtype)) {
    return true;
  }
  // Another release may vary an op in other ways.
  const std::string prefix = name.substr(0, name.rfind('.') + 1);
  const auto next = report.records.lower_bound(prefix);
  const bool has_others = next != report.records.end() && next->first.starts_with(prefix);
  return report.unreached() == 0 && (baseline.tenon_version == report.tenon_version || !has_others);
}

}  // namespace

std::string Regression::describe() const {
  return fmt::format("{}: {}, now {}", name,
                     before ? fmt::format("was {}", phrase_of(*before)) : "not in the baseline",
                     now ? phrase_of(*now) : "gone");
}

std::string Comparison::describe() const {
  return fmt::format(
      "{}, {} mended, {} in common{}", counted(std::ssize(regressions), "regression"), mended,
      counted(shared, "case"),
      unchecked > 0 ? fmt::format("; {} that had passed did not run", unchecked) : "");
}

Comparison compare_with(const Report& baseline, const Report& report) {
  // The values decide whether some calls can be posed.
  const bool same_values = baseline.plan.selection.seed == report.plan.selection.seed &&
                           baseline.tenon_version == report.tenon_version;
  Comparison comparison;
  for (const auto& [name, record] : report.records) {
    const auto old = baseline.records.find(name);
    const std::optional<Grade> before =
        old != baseline.records.end() ? std::optional(old->second.grade) : std::nullopt;
    const Grade now = record.grade;
    const bool failed_before = before == Grade::failed || before == Grade::waived;
    const bool unproved = (now >= Grade::declined && now <= Grade::skipped) ||
                          (now == Grade::inapplicable && same_values);
    if ((now == Grade::failed && !failed_before) || (before == Grade::passed && unproved)) {
      comparison.regressions.push_back({name, before, now});
    }
    comparison.mended += failed_before && now == Grade::passed ? 1 : 0;
    comparison.shared += before ? 1 : 0;
    comparison.unchecked += before == Grade::passed && now == Grade::barred ? 1 : 0;
  }
  for (const auto& [name, record] : baseline.records) {
    if (record.grade != Grade::passed || report.records.contains(name)) {
      continue;
    }
    if (asks_for(report.plan, baseline.plan, record) && is_gone(baseline, report, name, record)) {
      comparison.regressions.push_back({name, Grade::passed, std::nullopt});
    } else {
      comparison.unchecked += record.count;
    }
  }
  return comparison;
}

}  // namespace tenon::conformance
