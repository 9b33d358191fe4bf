// What is decided about a fused kernel before its code is written: where each value is computed,
// how far loops are unrolled, and how the work is shared among threads.
#pragma once

#include <tenon/extensions/compile.h>

#include <vector>

namespace tenon_cpu {

// A sum is passed to the next level of accumulators after so many terms. So its error grows with
// the logarithm of its length.
constexpr int terms_per_level = 32;

// Of a tile, in elements. Its width is a whole number of groups.
constexpr int64_t tile_height = 32;
constexpr int64_t tile_width = 256;

struct Nest {
  // Of the memory so many elements past the position of a LOAD or a STORE.
  struct Prefetch {
    int step;
    int64_t distance;
  };

  struct Step : TenonStep {
    std::vector<int> loops;  // those around it in the kernel, outermost first
    int level = 0;           // how many of them are around its value in the code
    int vector_loop = -1;    // the VECTOR loop among those

    // A LOOP.
    int end = 0;
    int copies = 1;  // how many vectors a VECTOR loop takes at a time: a group
    std::vector<Prefetch> prefetches;

    // A REDUCE.
    int levels = 1;

    // Where a value that is recalled lies in the scratch memory. Otherwise -1.
    int64_t saved_at = -1;

    // Where the tile that a LOAD or a STORE goes through lies there. Otherwise -1.
    int64_t tile_at = -1;

    // A STORE that passes the caches by, if its operand starts on a cache line.
    bool streams = false;

    // The loop that a value which does not change in it is computed before. Otherwise -1.
    int hoisted_before() const { return is_value() && level < int(depth) ? loops[level] : -1; }
    bool is_value() const;
    bool is_vector_loop() const { return kind == TENON_STEP_LOOP && (flags & TENON_LOOP_VECTOR); }
  };

  // The kernel has only steps that `can_compile` takes.
  Nest(const TenonFusedKernel& kernel, int lanes);

  int64_t groups_of(const Step& loop) const;
  // How many items lie along the PARALLEL loop at this depth.
  int64_t items_along(int depth) const;
  // The elements between a step's lanes.
  int64_t lane_stride(const Step& step) const;

  // Whether the loop after the row loops is PARALLEL too.
  bool shares_groups() const;

  const TenonFusedKernel& kernel;
  int lanes;
  // As the kernel's, but a RECALL names the value's first step, or has become what that is.
  std::vector<Step> steps;
  // How many loops are PARALLEL and not VECTOR. They run as one loop over rows.
  int row_loops = 0;
  // If some operands are dense along one of those and not along the VECTOR loop, its depth. The two
  // are then cut into tiles, and those operands are transposed a tile at a time.
  int tiled_loop = -1;
  // What threads share: rows, tiles, or the groups of a loop that is both PARALLEL and VECTOR.
  int64_t items = 1;
  int64_t work = 0;           // in the units of work_per_thread
  int64_t scratch_bytes = 0;  // for each thread
};

bool can_compile(const TenonFusedKernel& kernel);

}  // namespace tenon_cpu
