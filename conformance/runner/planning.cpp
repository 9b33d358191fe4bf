#include "runner/planning.hpp"

#include <algorithm>

#include "reports/formats.hpp"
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

Plan plan_of_failures(const std::string& path) {
  const Report old = read_report(path);
  Plan plan{.selection = {.seed = old.plan.selection.seed, .level = old.plan.selection.level}};
  for (const auto& [name, record] : old.records) {
    if (record.grade == Grade::failed && name != kExitRecord) {
      plan.selection.names.push_back(name);
    }
  }
  if (plan.selection.names.empty()) {
    fail<SetupError>("--rerun-failed {}: no case failed in that run", path);
  }
  return plan;
}

}  // namespace tenon::conformance
