#include "reports/assessment.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "runner/text.hpp"
#include "runtime/dtypes.hpp"

namespace tenon::conformance {
namespace {

ProfileVerdict judge(const Report& report, Profile profile) {
  Counts counts;
  int64_t seen = 0;
  // Such a rule applies, but nothing that the device offers can show whether it holds.
  int64_t unobserved = 0;
  // The op tier shows whether core keeps such a call on the device.
  int64_t declined = 0;
  for (const auto& [name, record] : report.records) {
    if (record.membership && record.membership->profile <= profile &&
        record.grade != Grade::barred && (record.membership->required || record.failure)) {
      const bool hidden = record.tier == Tier::runtime && record.grade == Grade::skipped;
      (hidden                            ? unobserved
       : record.grade == Grade::declined ? declined
                                         : counts[record.grade]) += record.count;
      seen += record.membership->required ? 1 : 0;
    }
  }
  if (const std::string shortfall = counts.shortfall(); !shortfall.empty()) {
    return {profile, Standing::not_met, counts, shortfall};
  }
  const auto required = report.required.find(profile);
  if (required == report.required.end()) {
    return {profile, Standing::undecided, counts, "this run leaves out some of its cases"};
  }
  if (seen < required->second) {
    return {
        profile, Standing::undecided, counts,
        fmt::format("{} of its {} cases did not run", required->second - seen, required->second)};
  }
  return {profile, Standing::met, counts,
          fmt::format("{} passed{}{}", counts[Grade::passed],
                      declined > 0 ? fmt::format(", {} declined", declined) : "",
                      unobserved > 0 ? fmt::format(", {} could not be observed", unobserved) : "")};
}

std::vector<UnusedWaiver> find_unused_waivers(const Report& report) {
  const bool whole = report.missing() == 0 && !report.plan.is_filtered() &&
                     report.plan.selection.level == Level::full;
  std::vector<UnusedWaiver> unused;
  for (const Waiver& waiver : report.waivers) {
    // Names are sorted, so those that match lie among those that start as the pattern does.
    const std::string start = waiver.pattern.substr(0, waiver.pattern.find_first_of("*?"));
    bool ran = false;
    bool used = false;
    for (auto named = report.records.lower_bound(start);
         !used && named != report.records.end() && named->first.starts_with(start); ++named) {
      if (waiver.matches(named->first)) {
        ran = true;
        used = named->second.failure != nullptr;
      }
    }
    if (!used) {
      unused.push_back({&waiver, ran || whole});
    }
  }
  return unused;
}

std::string why_cases_are_missing(const Report& report) {
  const Plan& plan = report.plan;
  std::string why;
  switch (report.ending) {
    case Ending::finished:
      if (report.missing() == 0) {
        return "";
      }
      why = report.unreached() == 0 ? "Kernels that keep hanging were not called again"
            : plan.shards > 1       ? fmt::format("This is shard {} of {}", plan.shard, plan.shards)
                                    : "GoogleTest's filter or shard chose among the cases";
      break;
    case Ending::budget:
      why = "The budget ran out";
      break;
    case Ending::first_failure:
      why = "The run stopped at its first failure";
      break;
    case Ending::hangs:
      why = "The run stopped because case after case timed out";
      break;
    case Ending::parts_missing:
      why = "The reports do not cover the run";
      break;
    case Ending::interrupted:
      why = "The run was interrupted";
      break;
    case Ending::checkpoint:
      why = "The run had not ended when this was written";
      break;
  }
  if (plan.fuzz == 0) {
    why += fmt::format(": {} of {} cases ran", report.planned - report.missing(), report.planned);
  }
  if (!report.running.empty()) {
    why += fmt::format(". It was running {}", fmt::join(report.running, ", "));
  }
  if (const std::vector<int>& shards = report.missing_shards; !shards.empty()) {
    why += fmt::format(". There is no report of shard{} {}", shards.size() > 1 ? "s" : "",
                       fmt::join(shards, ", "));
  }
  return why;
}

std::string why_partial(const Report& report) {
  std::string why = why_cases_are_missing(report);
  if (const auto off = std::ssize(report.candidate.disabled_kernels); off > 0) {
    why += fmt::format("{}TENON_DISABLE_KERNELS switched off {}", why.empty() ? "" : ". ",
                       counted(off, "kernel"));
  }
  if (report.candidate.validated) {
    why += fmt::format("{}TENON_VALIDATE hides faults of order", why.empty() ? "" : ". ");
  }
  return why;
}

bool checks_the_device(const Record& record) {
  return record.failure || (record.grade == Grade::passed && record.checked_device);
}

std::string why_nothing_was_checked(const Report& report, const Counts& counts) {
  if (report.records.begin()->second.subject.starts_with("COLL-")) {
    return ": the plugin took no collective";
  }
  if (counts[Grade::declined] > 0) {
    return ": the kernels of these ops declined every call";
  }
  TenonDTypes on_host = 0;
  for (const auto& [name, record] : report.records) {
    if (const std::optional<DType> dtype = from_name<DType>(record.dtype);
        dtype && record.grade == Grade::host) {
      on_host |= detail::set_of(*dtype);
    }
  }
  return on_host == 0 ? ": no kernel of these ops ran"
                      : fmt::format(
                            ": no kernel entry takes these calls in {}, so they ran on "
                            "the host",
                            detail::dtype_names(on_host));
}

/// The ops that `--op` names, and of which no case checked the device.
std::vector<std::string> unchecked_ops(const Report& report) {
  const std::vector<std::string>& named = report.plan.selection.subjects;
  std::map<std::string, bool> checked;
  for (const auto& [name, record] : report.records) {
    if (record.tier != Tier::runtime && std::ranges::count(named, record.subject) > 0) {
      checked[record.subject] |= checks_the_device(record);
    }
  }
  std::vector<std::string> unchecked;
  for (const auto& [op, was_checked] : checked) {
    if (!was_checked) {
      unchecked.push_back(op);
    }
  }
  return unchecked;
}

/// Whether a barred case would have failed the run by failing.
bool may_hide_failures(const Report& report) {
  return std::ranges::any_of(report.records, [&](const NamedRecord& named) {
    return named.second.grade == Grade::barred &&
           std::ranges::none_of(report.waivers,
                                [&](const Waiver& waiver) { return waiver.matches(named.first); });
  });
}

}  // namespace

int64_t Counts::skipped() const {
  return (*this)[Grade::declined] + (*this)[Grade::host] + (*this)[Grade::skipped];
}

int64_t Counts::total() const {
  return std::accumulate(by_grade.begin(), by_grade.end(), -(*this)[Grade::inapplicable]);
}

std::string Counts::shortfall() const {
  std::vector<std::string> parts;
  for (const Grade grade : {Grade::failed, Grade::waived, Grade::declined, Grade::host,
                            Grade::skipped, Grade::barred}) {
    if ((*this)[grade] > 0) {
      parts.push_back(fmt::format("{} {}", (*this)[grade], phrase_of(grade)));
    }
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::span<const std::string_view> names_of(Standing) {
  static constexpr std::string_view names[] = {"met", "not met", "undecided"};
  return names;
}

std::string UnusedWaiver::describe() const {
  return fmt::format("line {}, {}: {}", waiver->line, waiver->pattern,
                     stale ? "it matches no failure" : "none of its cases ran");
}

Assessment::Assessment(const Report& of, const Report* baseline)
    : report(of),
      causes(group_failures(of)),
      unused_waivers(find_unused_waivers(of)),
      partial(why_partial(of)) {
  for (const auto& [name, record] : report.records) {
    tiers[record.tier][record.grade] += record.count;
    counts[record.grade] += record.count;
  }
  if (counts[Grade::failed] > 0) {
    objections.push_back(fmt::format("{} failed, with {}", counted(counts[Grade::failed], "case"),
                                     counted(std::ssize(causes), "cause")));
  } else if (std::ranges::none_of(report.records, checks_the_device, &NamedRecord::second)) {
    objections.push_back("Nothing was checked on the device" +
                         (counts.total() == 0 ? "" : why_nothing_was_checked(report, counts)));
  } else if (const std::vector<std::string> ops = unchecked_ops(report);
             !ops.empty() && report.missing() == 0 && report.plan.fuzz == 0) {
    objections.push_back(fmt::format("No kernel ran for {}", fmt::join(ops, ", ")));
  }
  for (const Profile profile : kProfiles) {
    const ProfileVerdict& found = profiles.emplace_back(judge(report, profile));
    // A shard cannot decide a profile, although it can refute it.
    const bool excused = found.standing == Standing::undecided && report.plan.shards > 1 &&
                         report.ending != Ending::parts_missing;
    if (report.plan.profile == profile && found.standing != Standing::met && !excused) {
      objections.push_back(
          fmt::format("The profile {} is {}", name_of(profile), name_of(found.standing)));
    }
  }
  if (baseline != nullptr) {
    comparison = compare_with(*baseline, report);
    if (!comparison->regressions.empty()) {
      objections.push_back(counted(std::ssize(comparison->regressions), "regression"));
    }
  }
  if (objections.empty() && (report.ending >= Ending::hangs || may_hide_failures(report))) {
    objections.emplace_back("No case failed, but the run is not complete");
  }
}

std::string Assessment::headline() const {
  return fmt::format("{}{}{}", is_success() ? "PASS" : "FAIL", partial.empty() ? "" : " (partial)",
                     report.candidate.is_emulated() ? " on an emulated device" : "");
}

std::string Assessment::verdict() const {
  std::string text = headline() + '.';
  for (const std::string& objection : objections) {
    text += ' ' + objection + '.';
  }
  text += partial.empty() ? "" : ' ' + partial + '.';
  // A run in which nothing failed may yet have done most of its work on the host.
  const auto met = std::ranges::count(profiles, Standing::met, &ProfileVerdict::standing);
  const auto unmet = std::ranges::find(profiles, Standing::not_met, &ProfileVerdict::standing);
  if (is_success() && met > 0) {
    text += fmt::format(" It meets the profile {}.", name_of(profiles[met - 1].profile));
  }
  if (is_success() && unmet != profiles.end()) {
    text += fmt::format(" The profile {}, which this run does not require, needs more: {}.",
                        name_of(unmet->profile), unmet->detail);
  }
  return text;
}

}  // namespace tenon::conformance
