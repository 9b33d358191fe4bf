#include "reports/causes.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "runner/text.hpp"
#include "runtime/dtypes.hpp"

namespace tenon::conformance {
namespace {

/// By subject and dtype.
using BrokenKernels = std::set<std::pair<std::string, std::string>>;

/// A call through core is not to blame if it met a kernel that fails when it is called directly.
std::string culprit_of(const Record& record, const BrokenKernels& broken) {
  if (record.tier == Tier::runtime || broken.contains({record.subject, record.dtype})) {
    return record.subject;
  }
  // 16-bit floats are often widened on their way to a kernel.
  const bool widens = record.dtype.ends_with("float16");
  for (const std::string& kernel : record.failure->kernels) {
    if (broken.contains({kernel, record.dtype}) ||
        (widens && broken.contains({kernel, "float32"}))) {
      return kernel;
    }
  }
  return record.subject;
}

std::vector<const NamedRecord*> failures_in_order(const Report& report) {
  std::vector<const NamedRecord*> failures;
  for (const NamedRecord& named : report.records) {
    if (named.second.grade == Grade::failed) {
      failures.push_back(&named);
    }
  }
  std::ranges::stable_sort(failures, {}, [](const NamedRecord* named) {
    const Failure& failure = *named->second.failure;
    return std::tuple(named->second.tier, failure.intermittent, !failure.diagnosis.has_value(),
                      failure.elements == 0, named->second.dtype != "float32", failure.elements);
  });
  return failures;
}

std::string some_of(const std::set<std::string>& names, size_t most) {
  const auto end = std::next(names.begin(), static_cast<ptrdiff_t>(std::min(most, names.size())));
  return fmt::format("{}{}", fmt::join(names.begin(), end, ", "),
                     names.size() > most ? fmt::format(" and {} more", names.size() - most) : "");
}

}  // namespace

std::string Cause::title() const {
  return symptom.empty() || symptom == subject ? subject : subject + ": " + symptom;
}

std::string Cause::extent() const {
  TenonDTypes dtypes = 0;
  std::set<std::string> others;
  for (const NamedRecord* named : failures) {
    const std::optional<DType> dtype = from_name<DType>(named->second.dtype);
    dtypes |= dtype ? detail::set_of(*dtype) : 0;
    others.insert(named->second.subject);
  }
  others.erase(subject);
  return fmt::format(
      "{}{}{}", counted(std::ssize(failures), "failure"),
      dtypes == 0 ? ""
                  : " in " + (dtypes == detail::dtypes::all ? "all dtypes" : dtype_summary(dtypes)),
      others.empty() ? "" : "; also of " + some_of(others, 6));
}

std::string symptom_of(const std::string& message, bool fatal) {
  const size_t end = message.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-0123456789");
  const bool cites_rule = end != std::string::npos && message[end] == ':';
  return fatal ? message : cites_rule ? message.substr(0, end) : "";
}

std::vector<Cause> group_failures(const Report& report) {
  const std::vector<const NamedRecord*> failures = failures_in_order(report);
  BrokenKernels broken;
  for (const auto& [name, record] : report.records) {
    if (record.tier == Tier::kernel && record.failure) {
      broken.emplace(record.subject, record.dtype);
    }
  }
  std::vector<Cause> causes;
  std::map<std::pair<std::string, std::string>, size_t> by_symptom;
  std::map<std::string, size_t> first_of_kernel;
  for (const NamedRecord* named : failures) {
    const Record& record = named->second;
    const std::string subject = culprit_of(record, broken);
    const std::string symptom = symptom_of(record.message, record.failure->fatal);
    // The message of a crash or a hang says where it was, whichever op led there.
    const bool placed = record.failure->fatal && symptom.find(" in the plugin's ") != symptom.npos;
    const std::pair key(placed ? "" : subject, symptom);
    size_t position = causes.size();
    if (const auto same = by_symptom.find(key); same != by_symptom.end()) {
      position = same->second;
    } else if (record.tier > Tier::kernel && !record.failure->fatal &&
               first_of_kernel.contains(subject)) {
      position = first_of_kernel.at(subject);
    } else {
      by_symptom.emplace(key, position);
      causes.push_back({subject, symptom, {}});
    }
    if (record.tier == Tier::kernel) {
      first_of_kernel.emplace(subject, position);
    }
    causes[position].failures.push_back(named);
  }
  return causes;
}

FailureText failure_text(const Report& report, const NamedRecord& failed) {
  const auto& [name, record] = failed;
  const Failure& failure = *record.failure;
  const Diagnosis found = failure.diagnosis.value_or(Diagnosis{});
  FailureText text;
  if (record.tier != Tier::runtime) {
    const bool routed = record.tier == Tier::op && !failure.fatal;
    text.call = fmt::format("{}{}: ", record.subject,
                            routed ? fmt::format(" (route: {})", name_of(record.route)) : "");
  }
  text.call += record.message + '\n' + failure.operands;
  if (!found.smallest.empty()) {
    text.call += "The smallest case that fails alike:\n" + indented(found.smallest);
  }
  if (!found.depends_on.empty()) {
    text.findings.push_back(
        fmt::format("It fails only when {}.", fmt::join(found.depends_on, ", and ")));
  }
  if (!found.note.empty()) {
    text.findings.push_back(found.note);
  }
  if (name != kExitRecord) {
    text.aids.emplace_back("rerun", found.rerun.empty()
                                        ? report.command + " --case " + shell_quoted(name)
                                        : found.rerun);
  }
  if (!found.file.empty()) {
    text.aids.emplace_back("operands", found.file);
    text.aids.emplace_back("replay", found.replay);
  }
  return text;
}

std::string describe_failure(const Report& report, const NamedRecord& failed) {
  const FailureText parts = failure_text(report, failed);
  std::string text = parts.call;
  for (const std::string& finding : parts.findings) {
    text += finding + '\n';
  }
  for (const auto& [label, aid] : parts.aids) {
    text += fmt::format("{}: {}\n", label, aid);
  }
  return text;
}

}  // namespace tenon::conformance
