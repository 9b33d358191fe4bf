#include "runner/planning.hpp"

#include <algorithm>
#include <set>

#include "reports/causes.hpp"
#include "reports/formats.hpp"
#include "runner/text.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

using detail::fail;

bool covers(const Plan& plan, Profile profile) {
  const Selection& selection = plan.selection;
  const auto has = [&](std::string_view tier) {
    return std::ranges::count(selection.tiers, *from_name<Tier>(tier)) > 0;
  };
  const bool has_its_tiers =
      selection.tiers.empty() ||
      (profile == Profile::runtime ? has("runtime") : std::ranges::all_of(names_of(Tier{}), has));
  return has_its_tiers && selection.subjects.empty() && selection.dtypes.empty() &&
         selection.names.empty() && selection.level >= Level::standard &&
         plan.profile.value_or(profile) >= profile;
}

std::vector<Case> select_for(const BackendInfo& backend, const Plan& plan) {
  Selection selection = plan.selection;
  if (plan.profile && selection.level < Level::standard) {
    fail<SetupError>("--profile {}: --level smoke has only some of its cases",
                     name_of(*plan.profile));
  }
  if (plan.profile == Profile::runtime) {
    selection.tiers = {Tier::runtime};
  }
  std::vector<Case> cases = select_cases(backend, selection);
  if (plan.profile) {
    std::erase_if(cases, [&](const Case& c) {
      const std::optional<Membership> membership = membership_of(c);
      return !membership || membership->profile > *plan.profile;
    });
  }
  if (!selection.names.empty()) {
    std::map<std::string_view, size_t> positions;
    for (const std::string& name : selection.names) {
      positions.emplace(name, positions.size());
    }
    std::ranges::sort(cases, {}, [&](const Case& c) { return positions.at(c.name); });
    const auto repeats = std::ranges::unique(cases, {}, &Case::name);
    cases.erase(repeats.begin(), repeats.end());
  }
  return cases;
}

/// Adds each failure that passes alone, after the cases that bring it back. Only one failure of a
/// cause is diagnosed, so this gives the subjects whose cases the others may need.
std::set<std::string> add_chains(const Report& report, std::vector<std::string>& names) {
  std::set<std::string> suspects;
  for (const Cause& cause : group_failures(report)) {
    const auto& [name, first] = *cause.failures.front();
    const std::optional<Diagnosis>& found = first.failure->diagnosis;
    if (!found || found->after.empty()) {
      continue;
    }
    names.insert(names.end(), found->after.begin(), found->after.end());
    names.push_back(name);
    if (cause.failures.size() == 1) {
      continue;
    }
    for (const NamedRecord* named : cause.failures) {
      suspects.insert(named->second.subject);
    }
    for (const std::string& before : found->after) {
      if (const auto record = report.records.find(before); record != report.records.end()) {
        suspects.insert(record->second.subject);
      }
    }
  }
  return suspects;
}

/// Leaves out the cases of kernels that the plugin no longer has.
void drop_what_is_gone(const BackendInfo& backend, const std::string& path, Selection& selection) {
  std::set<std::string> known;
  for (Case& c : matching_cases(backend, selection)) {
    known.insert(std::move(c.name));
  }
  const std::string first = selection.names.front();
  const auto gone = std::erase_if(selection.names,
                                  [&](const std::string& name) { return !known.contains(name); });
  if (selection.names.empty()) {
    fail<SetupError>("--rerun-failed {}: {} no longer has any of the cases that failed, such as {}",
                     path, backend.path, first);
  }
  if (gone > 0) {
    fmt::print(stderr, "tenon: the plugin no longer has {} of that report\n",
               counted(static_cast<int64_t>(gone), "case"));
  }
}

}  // namespace

std::vector<Case> plan_cases(const BackendInfo& backend, Report& report) {
  const Plan& plan = report.plan;
  std::vector<Case> cases = select_for(backend, plan);
  report.planned = std::ssize(cases);
  for (const Profile profile : kProfiles) {
    if (covers(plan, profile)) {
      report.required[profile] = std::ranges::count_if(cases, [&](const Case& c) {
        const std::optional<Membership> membership = membership_of(c);
        return membership && membership->required && membership->profile <= profile;
      });
    }
  }
  if (plan.shard > report.planned) {
    fail<SetupError>("--shard {}/{}: it has none of the {} cases", plan.shard, plan.shards,
                     report.planned);
  }
  std::vector<Case> share;
  for (size_t i = plan.shard - 1; i < cases.size(); i += plan.shards) {
    share.push_back(std::move(cases[i]));
  }
  return share;
}

Rerun plan_of_failures(const BackendInfo& backend, const std::string& path) {
  Report old = read_report(path);
  if (old.candidate.plugin != backend.name) {
    fail<SetupError>(
        "--rerun-failed {}: it is of the plugin {}, but {} is selected. Set TENON_BACKEND.", path,
        old.candidate.plugin, backend.name);
  }
  if (const auto exit = old.records.find(kExitRecord);
      exit != old.records.end() && exit->second.grade == Grade::failed) {
    fmt::print(stderr, "tenon: any case may have made a worker's exit fail, so all run again\n");
    return {old.plan};
  }
  Rerun rerun{{.selection = {.seed = old.plan.selection.seed, .level = old.plan.selection.level}}};
  std::vector<std::string>& names = rerun.plan.selection.names;
  if (const std::set<std::string> suspects = add_chains(old, names); !suspects.empty()) {
    for (const Case& c : old.plan.fuzz > 0 ? std::vector<Case>() : plan_cases(backend, old)) {
      if (suspects.contains(c.subject) && old.records.contains(c.name)) {
        names.push_back(c.name);
      }
    }
  }
  rerun.in_one_worker = !names.empty();
  for (const auto& [name, record] : old.records) {
    // Drawn cases have names only if they failed.
    if (record.grade == Grade::failed || (record.grade == Grade::barred && old.plan.fuzz == 0)) {
      names.push_back(name);
    }
  }
  if (names.empty()) {
    fail<SetupError>("--rerun-failed {}: no case failed in that run", path);
  }
  drop_what_is_gone(backend, path, rerun.plan.selection);
  return rerun;
}

}  // namespace tenon::conformance
