#include "fusion/claim_partition.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace tenon::detail::claiming {
namespace {

/// Takes nodes as they become ready. The host's go as soon as they can, since none of them can be
/// of use to a subgraph by waiting.
class Sweep {
 public:
  Sweep(std::span<const int32_t> groups, std::span<const Nodes> earlier)
      : group_of_(groups), later_(groups.size()), waits_for_(groups.size()) {
    for (uint32_t node = 0; node < groups.size(); ++node) {
      Group& group = groups_[groups[node]];
      ++group.left;
      waits_for_[node] = earlier[node].size();
      for (const uint32_t before : earlier[node]) {
        later_[before].push_back(node);
        group.waits_outside += groups[before] != groups[node] ? 1 : 0;
      }
      if (earlier[node].empty()) {
        group.ready.push_back(node);
      }
    }
  }

  std::vector<Nodes> parts() {
    std::vector<Nodes> found;
    for (;;) {
      for (const uint32_t node : take_ready(groups_[0])) {
        found.push_back({node});
      }
      Group* const next = best_ready();
      if (next == nullptr) {
        return found;
      }
      found.push_back(take_ready(*next));
      std::ranges::sort(found.back());
    }
  }

 private:
  struct Group {
    Nodes ready;
    size_t left = 0;
    /// How many edges lead into it from nodes of other groups that are not taken yet.
    size_t waits_outside = 0;
  };

  /// One that can go whole, or else the largest, which spares the matches of small patterns.
  Group* best_ready() {
    Group* best = nullptr;
    for (auto& [number, group] : groups_) {
      if (group.ready.empty()) {
        continue;
      }
      if (group.waits_outside == 0) {
        return &group;
      }
      best = best == nullptr || group.left > best->left ? &group : best;
    }
    return best;
  }

  /// With those that become ready by that.
  Nodes take_ready(Group& group) {
    Nodes taken;
    while (!group.ready.empty()) {
      const uint32_t node = taken.emplace_back(group.ready.back());
      group.ready.pop_back();
      --group.left;
      for (const uint32_t after : later_[node]) {
        Group& other = groups_[group_of_[after]];
        other.waits_outside -= &other != &group ? 1 : 0;
        if (--waits_for_[after] == 0) {
          other.ready.push_back(after);
        }
      }
    }
    return taken;
  }

  std::span<const int32_t> group_of_;
  std::vector<Nodes> later_;
  std::vector<size_t> waits_for_;
  std::map<int32_t, Group> groups_;
};

/// The sweep runs the host's nodes early, which would keep their results in memory for longer.
std::vector<Nodes> in_program_order(std::vector<Nodes> parts, std::span<const Nodes> earlier) {
  std::vector<uint32_t> part_of(earlier.size());
  for (uint32_t part = 0; part < parts.size(); ++part) {
    for (const uint32_t node : parts[part]) {
      part_of[node] = part;
    }
  }
  std::vector<Nodes> later(parts.size());
  std::vector<size_t> waits_for(parts.size());
  for (uint32_t node = 0; node < earlier.size(); ++node) {
    for (const uint32_t before : earlier[node]) {
      if (part_of[before] != part_of[node]) {
        later[part_of[before]].push_back(part_of[node]);
        ++waits_for[part_of[node]];
      }
    }
  }
  std::set<uint32_t> ready;  // by their last nodes
  for (uint32_t part = 0; part < parts.size(); ++part) {
    if (waits_for[part] == 0) {
      ready.insert(parts[part].back());
    }
  }
  std::vector<Nodes> ordered;
  while (!ready.empty()) {
    const uint32_t part = part_of[ready.extract(ready.begin()).value()];
    ordered.push_back(std::move(parts[part]));
    for (const uint32_t after : later[part]) {
      if (--waits_for[after] == 0) {
        ready.insert(parts[after].back());
      }
    }
  }
  return ordered;
}

}  // namespace

std::vector<Nodes> partition(std::span<const int32_t> groups, std::span<const Nodes> earlier) {
  return in_program_order(Sweep(groups, earlier).parts(), earlier);
}

}  // namespace tenon::detail::claiming
