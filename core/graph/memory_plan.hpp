// Where each temporary of a graph lives, and for how long.
#pragma once

#include "graph/graph.hpp"

namespace tenon::detail {

/// Temporaries that no output keeps share one allocation on each device, and reuse its bytes. The
/// others, and all on a device that gives each tensor a buffer, are allocated for their first node.
struct MemoryPlan {
  explicit MemoryPlan(const Graph& graph);

  struct Arena {
    DeviceState* device = nullptr;
    int64_t bytes = 0;
  };
  struct Place {
    int32_t arena = -1;
    int64_t offset = 0;
  };

  std::vector<Arena> arenas;
  /// For each buffer.
  std::vector<Place> places;
  /// For each node, the buffers outside arenas whose last use it is.
  std::vector<std::vector<BufferId>> released;
  /// The most that the temporaries which no output keeps take at one time.
  int64_t scratch_bytes = 0;
};

}  // namespace tenon::detail
