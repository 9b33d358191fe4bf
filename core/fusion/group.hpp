// Fusible nodes that go through one box of indices together.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.hpp"

namespace tenon::detail {

struct FusedGroup {
  /// An operand of a member, over the box.
  struct Access {
    uint32_t node = 0;
    /// Among the node's inputs, or kWrite, or kCount.
    int32_t slot = 0;
    BufferId buffer = 0;
    int64_t offset = 0;
    Dims strides;
    /// Whether its node runs once for each result of the reductions, and not at each index.
    bool per_line = false;
    /// The node's own operand.
    const View* view = nullptr;

    bool writes() const { return slot == kWrite; }
    bool is_same_place(const Access& other) const {
      return buffer == other.buffer && offset == other.offset &&
             IntArrayRef(strides) == IntArrayRef(other.strides);
    }
  };
  static constexpr int32_t kWrite = -1;
  /// What an iota counts. It is in no buffer.
  static constexpr int32_t kCount = -2;

  /// A fusible node by itself. The group points into it.
  static FusedGroup of(const GraphCall& node, uint32_t index);

  /// Each is 2 or more, and no two could be one.
  Dims sizes;
  uint32_t reduced = 0;
  /// By node, in the graph's order. A node's write comes last.
  std::vector<Access> accesses;
};

/// One box for both, found from the memory that they share. None if some value would be needed at
/// another index than the one that makes it, or if they reduce different dimensions.
std::optional<FusedGroup> joined(const FusedGroup& a, const FusedGroup& b);

/// Two reductions in a row as one over the dimensions of both. `second` is one node, the only
/// reader of what the last of `first` makes, and becomes one that passes that on.
std::optional<FusedGroup> joined_reductions(const FusedGroup& first, const FusedGroup& second);

}  // namespace tenon::detail
