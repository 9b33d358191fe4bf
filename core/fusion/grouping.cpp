#include "fusion/grouping.hpp"

#include <numeric>
#include <set>

#include "fusion/fusible.hpp"
#include "schedule/compiler.hpp"

namespace tenon::detail {
namespace {

/// Past this, a kernel runs out of registers and takes long to compile.
constexpr size_t kMostNodes = 80;
/// Nodes that only read the same memory fuse if they are this near, as their results then live
/// longer.
constexpr size_t kFarthestSibling = 32;
/// A merge looks at all that lies between the two, which must not take quadratic time.
constexpr uint32_t kFarthestMerge = 1024;

class Grouping {
 public:
  Grouping(const Graph& graph, const Usage& usage)
      : graph_(graph),
        usage_(usage),
        before_(dependences(graph)),
        units_(graph.nodes.size()),
        unit_of_(graph.nodes.size()),
        delayed_in_(graph.nodes.size(), 0) {
    std::iota(unit_of_.begin(), unit_of_.end(), 0);
    order_ = place_ = unit_of_;
    for (uint32_t i = 0; i < graph.nodes.size(); ++i) {
      units_[i].nodes = {i};
      if (is_fusible(graph, graph.nodes[i])) {
        units_[i].group = FusedGroup::of(graph.nodes[i], i);
      }
    }
  }

  std::vector<Unit> finish() && {
    const auto count = static_cast<uint32_t>(graph_.nodes.size());
    for (uint32_t node = 0; node < count; ++node) {
      continue_reduction(node);
    }
    // One merge can make another possible, as it may have been what lay between two units.
    for (bool merged = true; merged;) {
      merged = false;
      for (uint32_t node = 0; node < count; ++node) {
        for (auto earlier = before_[node].rbegin(); earlier != before_[node].rend(); ++earlier) {
          merged = try_merging(unit_of_[*earlier], unit_of_[node], joined) || merged;
        }
      }
      for (const std::vector<uint32_t>& readers : usage_.readers) {
        for (size_t i = 1; i < readers.size(); ++i) {
          merged = try_siblings(readers[i - 1], readers[i]) || merged;
        }
      }
    }
    std::vector<Unit> units;
    for (const uint32_t unit : order_) {
      if (!units_[unit].nodes.empty()) {
        units.push_back(std::move(units_[unit]));
      }
    }
    return units;
  }

 private:
  void continue_reduction(uint32_t index) {
    const GraphCall& node = graph_.nodes[index];
    if (!units_[index].group || node.op->id != TENON_OP_REDUCE || is_half(node.dtype)) {
      return;
    }
    const BufferId buffer = std::get<View>(node.inputs[0]).buffer;
    if (!usage_.is_value(buffer) || usage_.is_output[buffer] ||
        usage_.readers[buffer].size() != 1) {
      return;
    }
    const uint32_t maker = usage_.writers[buffer][0];
    if (graph_.nodes[maker].op == node.op && graph_.nodes[maker].attrs[1] == node.attrs[1]) {
      try_merging(unit_of_[maker], index, joined_reductions);
    }
  }

  bool try_siblings(uint32_t a, uint32_t b) {
    const auto [first, second] = place_[unit_of_[a]] < place_[unit_of_[b]]
                                     ? std::pair(unit_of_[a], unit_of_[b])
                                     : std::pair(unit_of_[b], unit_of_[a]);
    return b - a <= kFarthestSibling && try_merging(first, second, joined);
  }

  /// `first` is no later than `second`.
  bool try_merging(uint32_t first, uint32_t second,
                   std::optional<FusedGroup> (*join)(const FusedGroup&, const FusedGroup&)) {
    Unit& a = units_[first];
    Unit& b = units_[second];
    if (first == second || !a.group || !b.group || a.nodes.size() + b.nodes.size() > kMostNodes ||
        place_[second] - place_[first] > kFarthestMerge) {
      return false;
    }
    const std::array attempt = {size_t{first}, a.nodes.size(), size_t{second}, b.nodes.size()};
    if (refused_.contains(attempt)) {
      return false;
    }
    Unit both{.group = join(*a.group, *b.group)};
    std::ranges::merge(a.nodes, b.nodes, std::back_inserter(both.nodes));
    if (!both.group || !has_room_for_operands(both)) {
      if (join == joined) {
        refused_.insert(attempt);
      }
      return false;
    }
    if (!make_neighbours(first, second)) {
      return false;
    }
    for (const uint32_t node : a.nodes) {
      unit_of_[node] = second;
    }
    a = {};
    b = std::move(both);
    return true;
  }

  bool has_room_for_operands(const Unit& unit) const {
    std::set<BufferId> operands;
    for (const FusedGroup::Access& access : unit.group->accesses) {
      if (access.slot != FusedGroup::kCount &&
          (is_seen_outside(usage_, access.buffer, unit.nodes) || !usage_.is_value(access.buffer) ||
           !std::ranges::binary_search(unit.nodes, usage_.writers[access.buffer][0]))) {
        operands.insert(access.buffer);
      }
    }
    const DeviceState& device = graph_.device_of(graph_.nodes[unit.nodes[0]]);
    return operands.size() <= target_of(device.source, device.handle).max_operands;
  }

  /// Moves what depends on `first` to after `second`. False if `second` depends on any of that.
  bool make_neighbours(uint32_t first, uint32_t second) {
    const uint32_t attempt = ++attempts_;
    const auto is_delayed = [&](uint32_t unit) { return delayed_in_[unit] == attempt; };
    const auto follows = [&](uint32_t unit, bool counts_first) {
      return std::ranges::any_of(units_[unit].nodes, [&](uint32_t node) {
        return std::ranges::any_of(before_[node], [&](uint32_t earlier) {
          return (counts_first && unit_of_[earlier] == first) || is_delayed(unit_of_[earlier]);
        });
      });
    };
    const uint32_t start = place_[first];
    const uint32_t end = place_[second] + 1;
    for (uint32_t at = start + 1; at + 1 < end; ++at) {
      if (follows(order_[at], true)) {
        delayed_in_[order_[at]] = attempt;
      }
    }
    if (follows(second, false)) {
      return false;
    }
    std::stable_partition(order_.begin() + start, order_.begin() + end,
                          [&](uint32_t unit) { return !is_delayed(unit); });
    for (uint32_t at = start; at < end; ++at) {
      place_[order_[at]] = at;
    }
    return true;
  }

  const Graph& graph_;
  const Usage& usage_;
  const std::vector<std::vector<uint32_t>> before_;
  /// One that has been merged into another is empty.
  std::vector<Unit> units_;
  std::vector<uint32_t> unit_of_;
  std::vector<uint32_t> order_;
  std::vector<uint32_t> place_;
  /// For each unit, the last call of make_neighbours that had to move it.
  std::vector<uint32_t> delayed_in_;
  uint32_t attempts_ = 0;
  /// Pairs of units, each with its size at the time, that do not fit together.
  std::set<std::array<size_t, 4>> refused_;
};

}  // namespace

bool is_seen_outside(const Usage& usage, BufferId buffer, std::span<const uint32_t> nodes) {
  return !usage.is_temporary[buffer] || usage.is_output[buffer] ||
         !std::ranges::all_of(usage.readers[buffer], [&](uint32_t reader) {
           return std::ranges::binary_search(nodes, reader);
         });
}

std::vector<Unit> find_units(const Graph& graph, const Usage& usage) {
  return Grouping(graph, usage).finish();
}

}  // namespace tenon::detail
