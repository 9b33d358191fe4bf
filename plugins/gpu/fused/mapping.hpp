// Which thread runs which iteration of a fused kernel.
//
// The PARALLEL loops are flattened into items, which a grid goes through in strides. A team of
// threads takes each item: they share out its VECTOR loops, and all of them run its other steps.
// Without such a loop a team is one thread, so that neighbouring threads take neighbouring items.
#pragma once

#include <tenon/extensions/compile.h>

#include <span>
#include <vector>

namespace tenon::gpu {

/// How many elements a thread moves in one instruction, where their addresses allow.
constexpr int kPackSize = 4;
constexpr uint32_t kMostFusedOperands = 32;
/// 16 words for each thread of the largest team.
constexpr uint32_t kMostRecalledBytes = 32 << 10;

struct Mapping {
  explicit Mapping(const TenonFusedKernel& kernel);

  /// Whether a LOAD or STORE can move kPackSize iterations at once.
  bool is_packed(size_t step) const;
  /// Whether a team shares this loop out.
  static bool is_shared(const TenonStep& loop) { return loop.flags == TENON_LOOP_VECTOR; }

  std::span<const TenonStep* const> steps;
  /// For each step: the loops around it, outermost first. For a LOOP: its END.
  std::vector<std::vector<size_t>> loops;
  std::vector<size_t> ends;

  size_t parallel_depth = 0;
  int64_t items = 1;
  /// A power of two: at most a warp, or else the block.
  int team = 1;
  int block = 256;
  /// Whether every thread of a team reads an output that one of them may then write.
  bool rereads_outputs = false;
  bool needs_64_bits = false;
  /// Bit i: operand i is moved in packs. 0 if the loops' lengths allow none.
  uint64_t packed_operands = 0;
  /// Whether a pack is of items, and not of a shared loop's iterations.
  bool packs_items = false;
};

}  // namespace tenon::gpu
