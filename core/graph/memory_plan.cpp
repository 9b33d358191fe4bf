#include "graph/memory_plan.hpp"

#include <map>

#include "graph/usage.hpp"

namespace tenon::detail {
namespace {

/// The stretches of an arena that are in use. Low ones are reused first, while they are in cache.
class Stretches {
 public:
  int64_t take(int64_t bytes) {
    int64_t start = 0;
    for (const auto& [first, end] : used_) {
      if (first - start >= bytes) {
        break;
      }
      start = end;
    }
    used_.emplace(start, start + bytes);
    peak = std::max(peak, start + bytes);
    return start;
  }
  void give_back(int64_t start) { used_.erase(start); }

  int64_t peak = 0;

 private:
  std::map<int64_t, int64_t> used_;
};

bool can_share_a_buffer(const DeviceState& device, int64_t bytes) {
  return (device.info.flags & (TENON_DEVICE_SHAPED_BUFFERS | TENON_DEVICE_UNCACHED)) == 0 &&
         (device.info.max_allocation == 0 ||
          std::cmp_less_equal(bytes, device.info.max_allocation));
}

}  // namespace

MemoryPlan::MemoryPlan(const Graph& graph)
    : places(graph.buffers.size()), released(graph.nodes.size()) {
  const Usage usage(graph);
  std::vector<std::vector<BufferId>> starting(graph.nodes.size());
  for (BufferId id = 0; id < graph.buffers.size(); ++id) {
    std::vector<uint32_t> uses = usage.readers[id];
    uses.insert(uses.end(), usage.writers[id].begin(), usage.writers[id].end());
    if (usage.is_temporary[id] && !usage.is_output[id] && !uses.empty()) {
      starting[std::ranges::min(uses)].push_back(id);
      released[std::ranges::max(uses)].push_back(id);
    }
  }

  std::map<DeviceState*, Stretches> stretches;
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const BufferId id : starting[node]) {
      const Buffer& buffer = graph.buffers[id];
      const auto unit = std::max<int64_t>(static_cast<int64_t>(buffer.device->info.alignment), 16);
      // A stretch is known by its start, so an empty result needs one of its own too.
      const int64_t units = std::max<int64_t>((buffer.bytes() + unit - 1) / unit, 1);
      places[id].offset = stretches[buffer.device].take(units * unit);
    }
    for (const BufferId id : released[node]) {
      stretches[graph.buffers[id].device].give_back(places[id].offset);
    }
  }

  std::map<const DeviceState*, int32_t> arena_of;
  for (const auto& [device, used] : stretches) {
    scratch_bytes += used.peak;
    if (can_share_a_buffer(*device, used.peak)) {
      arena_of[device] = static_cast<int32_t>(arenas.size());
      arenas.push_back({device, used.peak});
    }
  }
  for (std::vector<BufferId>& ending : released) {
    std::erase_if(ending, [&](BufferId id) {
      const auto arena = arena_of.find(graph.buffers[id].device);
      places[id] = arena == arena_of.end() ? Place() : Place{arena->second, places[id].offset};
      return arena != arena_of.end();
    });
  }
  for (BufferId id = 0; id < graph.buffers.size(); ++id) {
    if (graph.buffers[id].role == Buffer::Role::input && !usage.is_output[id] &&
        usage.writers[id].empty() && !usage.readers[id].empty()) {
      released[usage.readers[id].back()].push_back(id);
    }
  }
}

}  // namespace tenon::detail
