#include "fused/mapping.hpp"

#include <algorithm>
#include <bit>

namespace tenon::gpu {
namespace {

constexpr int kWarpThreads = 32;

/// About one pack for each thread. A warp needs no barrier, and so takes up to two.
int team_for(int64_t length) {
  const auto threads = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length + 3) / 4));
  return static_cast<int>(std::min<int64_t>(threads, length <= 256 ? kWarpThreads : 512));
}

}  // namespace

Mapping::Mapping(const TenonFusedKernel& kernel)
    : steps(kernel.steps, kernel.step_count), ends(steps.size()) {
  std::vector<size_t> open;
  int64_t longest_shared = 0;
  bool has_serial_loops = false;
  bool lengths_are_whole_packs = true;
  for (size_t at = 0; at < steps.size(); ++at) {
    const TenonStep& step = *steps[at];
    if (step.kind == TENON_STEP_END) {
      ends[open.back()] = at;
      open.pop_back();
    }
    loops.push_back(open);
    if (step.kind == TENON_STEP_LOAD && step.operand >= kernel.input_count) {
      rereads_outputs |= open.empty() || !is_shared(*steps[open.back()]);
    }
    if (step.kind != TENON_STEP_LOOP) {
      continue;
    }
    open.push_back(at);
    const bool is_parallel = (step.flags & TENON_LOOP_PARALLEL) != 0;
    parallel_depth += is_parallel ? 1 : 0;
    items *= is_parallel ? step.count : 1;
    has_serial_loops |= !is_parallel;
    longest_shared = std::max(longest_shared, is_shared(step) ? step.count : 0);
    lengths_are_whole_packs &= (step.flags & TENON_LOOP_VECTOR) == 0 || step.count % kPackSize == 0;
    // Half the range is left for a grid's stride.
    needs_64_bits |= std::max(items, step.count) > INT32_MAX / 2;
  }
  for (uint32_t i = 0; i < kernel.input_count + kernel.output_count; ++i) {
    needs_64_bits |= kernel.operands[i]->length > INT32_MAX;
  }

  team = longest_shared > 0 ? team_for(longest_shared) : 1;
  rereads_outputs &= team > 1;
  // Only a block has a barrier on every GPU.
  team = rereads_outputs ? std::max(team, 2 * kWarpThreads) : team;
  const auto wanted = std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(items, 256) * team));
  block = team > kWarpThreads ? team : static_cast<int>(std::clamp<uint64_t>(wanted, 64, 256));

  packs_items = !has_serial_loops;
  for (size_t at = 0; at < steps.size(); ++at) {
    if (lengths_are_whole_packs && (packs_items || longest_shared > 0) && is_packed(at)) {
      packed_operands |= uint64_t{1} << steps[at]->operand;
    }
  }
}

bool Mapping::is_packed(size_t at) const {
  const TenonStep& step = *steps[at];
  if ((step.kind != TENON_STEP_LOAD && step.kind != TENON_STEP_STORE) || step.depth == 0 ||
      (steps[loops[at].back()]->flags & TENON_LOOP_VECTOR) == 0) {
    return false;
  }
  const int64_t* last = step.strides + step.depth - 1;
  return *last == 1 && step.offset % kPackSize == 0 &&
         std::all_of(step.strides, last, [](int64_t stride) { return stride % kPackSize == 0; });
}

}  // namespace tenon::gpu
