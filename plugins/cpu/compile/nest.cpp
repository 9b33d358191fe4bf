#include "compile/nest.hpp"

#include <algorithm>
#include <span>

#include "base/caches.hpp"
#include "base/dtypes.hpp"
#include "compile/expressions.hpp"

namespace tenon_cpu {
namespace {

using Step = Nest::Step;

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

bool is_input(const Nest& nest, const Step& step) { return step.operand < nest.kernel.input_count; }

// Loading an input again is quicker than saving it.
void resolve_recall(const Nest& nest, Step& recall) {
  while (nest.steps[recall.args[0]].kind == TENON_STEP_RECALL) {
    recall.args[0] = nest.steps[recall.args[0]].args[0];
  }
  const Step& first = nest.steps[recall.args[0]];
  if (first.kind == TENON_STEP_POSITION ||
      (first.kind == TENON_STEP_LOAD && is_input(nest, first) && nest.lane_stride(first) == 1)) {
    static_cast<TenonStep&>(recall) = first;
  }
}

// The host puts every step inside the PARALLEL loops, even what is the same for all elements.
int level_of(const Nest& nest, const Step& step) {
  int level = static_cast<int>(step.depth);
  switch (step.kind) {
    case TENON_STEP_CONSTANT:
      return 0;
    case TENON_STEP_REDUCE:
      return static_cast<int>(nest.steps[step.args[1]].depth);
    case TENON_STEP_RECALL:
      return nest.steps[step.args[0]].level;
    case TENON_STEP_APPLY:
      level = 0;
      for (const int32_t arg : step.args) {
        level = arg < 0 ? level : std::max(level, nest.steps[arg].level);
      }
      return level;
    case TENON_STEP_POSITION:
    case TENON_STEP_LOAD:
      if (step.kind == TENON_STEP_POSITION || is_input(nest, step)) {
        while (level > 0 && step.strides[level - 1] == 0) {
          --level;
        }
      }
      return level == 0 ? 0 : std::max(level, nest.row_loops);
    default:
      return level;
  }
}

int vector_loop_among(const Nest& nest, std::span<const int> loops) {
  const auto found =
      std::ranges::find_if(loops, [&](int loop) { return nest.steps[loop].is_vector_loop(); });
  return found == loops.end() ? -1 : *found;
}

void place_steps(Nest& nest) {
  std::vector<int> open;
  for (int i = 0; i < int(nest.kernel.step_count); ++i) {
    Step& step = nest.steps.emplace_back(Step{*nest.kernel.steps[i]});
    if (step.kind == TENON_STEP_END) {
      nest.steps[open.back()].end = i;
      open.pop_back();
    } else if (step.kind == TENON_STEP_RECALL) {
      resolve_recall(nest, step);
    }
    step.loops = open;
    step.level = level_of(nest, step);
    step.vector_loop = vector_loop_among(nest, std::span(open).first(step.level));
    if (step.kind == TENON_STEP_LOOP) {
      open.push_back(i);
      nest.row_loops += step.flags == TENON_LOOP_PARALLEL ? 1 : 0;
    }
  }
}

int instructions_for(const Nest& nest, const Step& step) {
  switch (step.kind) {
    case TENON_STEP_APPLY:
      return instructions_of(nest.kernel, step);
    case TENON_STEP_LOAD:
    case TENON_STEP_STORE:
      return nest.lane_stride(step) == 0 || nest.lane_stride(step) == 1 ? 2 : 2 * nest.lanes;
    case TENON_STEP_LOOP:
    case TENON_STEP_END:
      return 0;
    default:
      return 1;
  }
}

std::span<const Step> body_of(const Nest& nest, int loop) {
  return std::span(nest.steps).subspan(loop + 1, nest.steps[loop].end - loop - 1);
}

int instructions_in(const Nest& nest, int loop) {
  int instructions = 0;
  for (const Step& step : body_of(nest, loop)) {
    instructions += step.hoisted_before() < 0 ? instructions_for(nest, step) : 0;
  }
  return instructions;
}

// Several vectors at a time hide the latency of accumulators and of long formulas. Around plain
// loops they also take more of each row at a visit.
void choose_copies(Nest& nest, int index) {
  Step& loop = nest.steps[index];
  const int instructions = instructions_in(nest, index);
  int accumulators = 0;
  bool holds_loops = false;
  for (const Step& step : body_of(nest, index)) {
    accumulators += step.kind != TENON_STEP_REDUCE ? 0 : size_of(step.dtype) == 8 ? 2 : 1;
    holds_loops |= step.kind == TENON_STEP_LOOP;
  }
  int copies = holds_loops ? 16 : 4;
  const int spare_registers = nest.lanes == 16 ? 16 : 8;
  while (copies > 1 && (copies * instructions > 256 || copies * accumulators > spare_registers)) {
    copies /= 2;
  }
  loop.copies = static_cast<int>(std::min<int64_t>(copies, divide_up(loop.count, nest.lanes)));
}

// Lane by lane, a transposed operand would use one element of each cache line that it brings in.
void choose_tiles(Nest& nest) {
  constexpr int64_t least_side = 8;
  const int vector = nest.row_loops;
  if (!nest.shares_groups() || nest.steps[vector].count < least_side ||
      std::ranges::count(body_of(nest, vector), TENON_STEP_LOOP, &Step::kind) != 0) {
    return;
  }
  for (Step& step : nest.steps) {
    if ((step.kind != TENON_STEP_LOAD && step.kind != TENON_STEP_STORE) ||
        std::abs(nest.lane_stride(step)) < least_side) {
      continue;
    }
    for (int d = 0; d < vector && step.tile_at < 0; ++d) {
      if (step.strides[d] == 1 && nest.steps[d].count >= least_side &&
          (nest.tiled_loop < 0 || nest.tiled_loop == d)) {
        nest.tiled_loop = d;
        step.tile_at = nest.scratch_bytes;
        nest.scratch_bytes += std::min(tile_height, nest.steps[d].count) * tile_width *
                              size_of(nest.kernel.operands[step.operand]->dtype);
      }
    }
  }
}

void choose_levels(const Nest& nest, Step& reduce) {
  if (reduce.op != TENON_COMBINE_SUM || (TENON_DTYPE(reduce.dtype) & floats) == 0) {
    return;
  }
  int64_t terms = 1;
  for (const int loop : std::span(reduce.loops).subspan(reduce.level)) {
    terms *= nest.groups_of(nest.steps[loop]);
  }
  for (; terms > 2 * terms_per_level; terms /= terms_per_level) {
    ++reduce.levels;
  }
}

void reserve_scratch(Nest& nest, const Step& recall) {
  Step& first = nest.steps[recall.args[0]];
  if (first.vector_loop >= 0 && first.saved_at < 0) {
    first.saved_at = nest.scratch_bytes;
    const int64_t elements = divide_up(nest.steps[first.vector_loop].count, 32) * 32;
    nest.scratch_bytes += elements * std::max<int64_t>(size_of(first.dtype), 4);
  }
}

bool can_stream(const Nest& nest, const Step& store) {
  const int64_t size = size_of(nest.kernel.operands[store.operand]->dtype);
  if (size < 4 || nest.tiled_loop >= 0 || nest.lane_stride(store) != 1 ||
      store.loops.back() != store.vector_loop) {
    return false;
  }
  int64_t bytes = size * nest.steps[store.vector_loop].count;
  const int64_t run_bytes = bytes;
  bool is_aligned = store.offset % nest.lanes == 0;
  for (uint32_t d = 0; d + 1 < store.depth; ++d) {
    bytes *= nest.steps[store.loops[d]].count;
    is_aligned &= store.strides[d] % nest.lanes == 0;
  }
  const bool is_read = std::ranges::any_of(nest.steps, [&](const Step& step) {
    return step.kind == TENON_STEP_LOAD && step.operand == store.operand;
  });
  return is_aligned && !is_read && should_stream(bytes, run_bytes);
}

// Of the VECTOR loops over a row, the one that takes longest. -1 if there is none.
int longest_pass(const Nest& nest) {
  int longest = -1;
  for (int i = 0; i < std::ssize(nest.steps); ++i) {
    if (nest.steps[i].is_vector_loop() && nest.steps[i].level == nest.row_loops &&
        (longest < 0 || instructions_in(nest, i) >= instructions_in(nest, longest))) {
      longest = i;
    }
  }
  return longest;
}

// Memory would be idle while a row is computed, and the processor's own prefetcher starts afresh on
// every page. So the longest pass asks for what the next row reads, and for what this one will
// write.
void choose_prefetches(Nest& nest, int longest) {
  constexpr int64_t least_operand_bytes = 512 << 10;
  constexpr int64_t most_row_bytes = 64 << 10;
  constexpr int64_t bytes_ahead_in_long_rows = 4096;
  Step& pass = nest.steps[longest];
  for (int i = 0; i < std::ssize(nest.steps); ++i) {
    const Step& step = nest.steps[i];
    const bool is_load = step.kind == TENON_STEP_LOAD;
    const bool is_later_store =
        step.kind == TENON_STEP_STORE && !step.streams && step.vector_loop > longest;
    if ((!is_load && !is_later_store) || step.level != pass.level + 1 ||
        nest.lane_stride(step) != 1 || nest.steps[step.vector_loop].count != pass.count) {
      continue;
    }
    const TenonFusedOperand& operand = *nest.kernel.operands[step.operand];
    const int64_t size = size_of(operand.dtype);
    const bool is_repeated = std::ranges::any_of(pass.prefetches, [&](const Nest::Prefetch& other) {
      return nest.steps[other.step].operand == step.operand &&
             nest.steps[other.step].offset == step.offset;
    });
    if (is_repeated || operand.length * size < least_operand_bytes) {
      continue;
    }
    if (nest.row_loops > 0 && pass.count * size <= most_row_bytes) {
      pass.prefetches.push_back({i, is_load ? step.strides[nest.row_loops - 1] : 0});
    } else if (step.vector_loop == longest) {
      pass.prefetches.push_back({i, bytes_ahead_in_long_rows / size});
    }
  }
}

int64_t work_of(const Nest& nest) {
  // An eager addition, which is the unit, takes about as long as this many.
  constexpr double instructions_per_unit = 8;
  double total = 0;
  for (const Step& step : nest.steps) {
    const int depth = step.is_value() ? step.level : int(step.depth);
    const auto loops = std::span(step.loops).first(depth);
    double instructions = instructions_for(nest, step);
    instructions *= vector_loop_among(nest, loops) < 0 ? nest.lanes : 1;
    for (const int loop : loops) {
      instructions *= static_cast<double>(nest.steps[loop].count);
    }
    total += instructions;
  }
  return static_cast<int64_t>(std::min(total / instructions_per_unit, 0x1p62));
}

}  // namespace

bool Step::is_value() const {
  return kind != TENON_STEP_LOOP && kind != TENON_STEP_END && kind != TENON_STEP_STORE &&
         kind != TENON_STEP_REDUCE;
}

Nest::Nest(const TenonFusedKernel& fused, int lane_count) : kernel(fused), lanes(lane_count) {
  place_steps(*this);
  choose_tiles(*this);
  for (int i = 0; i < std::ssize(steps); ++i) {
    Step& step = steps[i];
    if (step.is_vector_loop()) {
      choose_copies(*this, i);
    }
    if (step.kind == TENON_STEP_LOOP && (step.flags & TENON_LOOP_PARALLEL)) {
      items *= items_along(i);
    } else if (step.kind == TENON_STEP_REDUCE) {
      choose_levels(*this, step);
    } else if (step.kind == TENON_STEP_RECALL) {
      reserve_scratch(*this, step);
    } else if (step.kind == TENON_STEP_STORE) {
      step.streams = can_stream(*this, step);
    }
  }
  if (const int longest = longest_pass(*this); longest >= 0 && tiled_loop < 0) {
    choose_prefetches(*this, longest);
  }
  work = work_of(*this);
}

int64_t Nest::groups_of(const Step& loop) const {
  return loop.is_vector_loop() ? divide_up(loop.count, loop.copies * lanes) : loop.count;
}

int64_t Nest::items_along(int depth) const {
  if (tiled_loop >= 0 && (depth == tiled_loop || depth == row_loops)) {
    return divide_up(steps[depth].count, depth == tiled_loop ? tile_height : tile_width);
  }
  return groups_of(steps[depth]);
}

bool Nest::shares_groups() const {
  return row_loops < std::ssize(steps) && steps[row_loops].is_vector_loop() &&
         (steps[row_loops].flags & TENON_LOOP_PARALLEL);
}

int64_t Nest::lane_stride(const Step& step) const {
  if (step.tile_at >= 0) {
    return 1;
  }
  return step.vector_loop < 0 ? 0 : step.strides[steps[step.vector_loop].depth];
}

bool can_compile(const TenonFusedKernel& kernel) {
  return std::ranges::all_of(
      std::span(kernel.steps, kernel.step_count), [&](const TenonStep* step) {
        if (step->kind < TENON_STEP_LOOP || step->kind > TENON_STEP_RECALL ||
            step->dtype >= dtype_count) {
          return false;
        }
        if (step->kind == TENON_STEP_APPLY) {
          const int32_t arg = step->args[step->op == TENON_OP_WHERE ? 1 : 0];
          return can_apply(step->op, kernel.steps[arg]->dtype);
        }
        return step->kind != TENON_STEP_REDUCE || step->op <= TENON_COMBINE_MIN;
      });
}

}  // namespace tenon_cpu
