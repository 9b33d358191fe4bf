// Making and ending process groups.
#include <fmt/ranges.h>

#include <set>

#include "distributed/group.hpp"
#include "runtime/settings.hpp"

namespace tenon {
namespace detail {
namespace {

/// A group lives until it is destroyed, as its threads do. This outlives the exit handlers.
struct LiveGroups {
  std::mutex mutex;
  /// The world is the first.
  std::vector<std::shared_ptr<Group>> all;
  int worlds_made = 0;
};

LiveGroups& live_groups() {
  static auto* const groups = new LiveGroups;
  return *groups;
}

void check_options(std::string_view caller, const distributed::Options& options) {
  check_timeout(caller, options.timeout);
  check_backend_options(options);
}

}  // namespace
}  // namespace detail

namespace distributed {

using namespace detail;

ProcessGroup init_process_group(const Options& options) {
  check_options("init_process_group", options);
  Wire& wire = Wire::open(options.timeout);
  LiveGroups& groups = live_groups();
  const std::scoped_lock lock(groups.mutex);
  if (!groups.all.empty()) {
    fail<ValueError>(
        "init_process_group: it was called already. Call destroy_process_group first.");
  }
  wire.begin_use();
  return ProcessGroup(groups.all.emplace_back(std::make_shared<Group>(
      wire, fmt::format("group {}", groups.worlds_made++), wire.all_ranks(), options)));
}

bool is_initialized() {
  const std::scoped_lock lock(live_groups().mutex);
  return !live_groups().all.empty();
}

ProcessGroup world() {
  const std::scoped_lock lock(live_groups().mutex);
  if (live_groups().all.empty()) {
    fail<ValueError>("there is no process group. Call init_process_group first.");
  }
  return ProcessGroup(live_groups().all[0]);
}

std::optional<int> get_node_local_rank() {
  for (const char* variable : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    if (const std::optional<std::string> rank = environment(variable)) {
      return parse_count(*rank);
    }
  }
  return find_launcher() ? std::nullopt : std::optional(0);
}

void destroy_process_group(const std::optional<ProcessGroup>& group) {
  const Group* const chosen = &(group ? *group : world()).state();
  std::vector<std::shared_ptr<Group>> ended;
  bool is_world = false;
  {
    LiveGroups& groups = live_groups();
    const std::scoped_lock lock(groups.mutex);
    const auto found = std::ranges::find(groups.all, chosen, &std::shared_ptr<Group>::get);
    if (found == groups.all.end()) {
      fail<ValueError>("destroy_process_group: the group was destroyed already");
    }
    is_world = found == groups.all.begin();
    const auto end = is_world ? groups.all.end() : found + 1;
    ended.assign(found, end);
    groups.all.erase(found, end);
  }
  for (const std::shared_ptr<Group>& one : ended) {
    one->close();
  }
  if (is_world) {
    ended[0]->wire.end_use();
  }
}

std::optional<ProcessGroup> ProcessGroup::new_group(const std::vector<int>& members,
                                                    const std::optional<Options>& settings) const {
  const Options& chosen = settings ? *settings : options();
  check_options("new_group", chosen);
  const std::set<int> distinct(members.begin(), members.end());
  if (distinct.empty() || distinct.size() != members.size() || *distinct.begin() < 0 ||
      *distinct.rbegin() >= size()) {
    fail<ValueError>("new_group: expected different ranks from 0 to {}, not [{}]", size() - 1,
                     fmt::to_string(fmt::join(members, ", ")));
  }
  group_->agree("new_group", fmt::format("new_group of [{}]", fmt::join(members, ", ")));
  const std::string channel = fmt::format("{}.{}", group_->name, group_->subgroups_made++);
  if (!distinct.contains(rank())) {
    return std::nullopt;
  }
  std::vector<int> in_job;
  for (const int member : members) {
    in_job.push_back(ranks()[member]);
  }
  const std::scoped_lock lock(live_groups().mutex);
  return ProcessGroup(live_groups().all.emplace_back(
      std::make_shared<Group>(Wire::open(chosen.timeout), channel, std::move(in_job), chosen)));
}

}  // namespace distributed
}  // namespace tenon
