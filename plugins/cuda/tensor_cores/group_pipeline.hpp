// The frame of Hopper's attention kernels. A block stays on its multiprocessor and takes tiles of
// its own side's lines in turn. For each, it meets the other side's lines a tile at a time. One
// thread loads ahead, and two groups of warps compute.
#pragma once

#include "tensor_cores/attention.hpp"
#include "tensor_cores/group_products.hpp"

namespace tenon::gpu {

constexpr int kOwnLines = 2 * kGroupRows;
constexpr int kPipelineThreads = 3 * kGroupThreads;

struct TileMaps {
  CUtensorMap own[2];
  CUtensorMap met[2];
};

/// A tile of own lines.
struct Turn {
  int b;
  int h;
  int first;
};

/// Which block has which tile. Those of a head run together, and find the other side in the cache.
struct Schedule {
  uint32_t tiles;  ///< of a head
  uint32_t heads;
  uint32_t count;
  /// Under a causal mask, a block takes a tile from each end of a head, which evens out the work.
  bool pairs;

  template <class Body>
  GPU_FUNCTION void for_each_turn(Body body) const {
    for (uint32_t n = 0;; ++n) {
      const uint32_t i =
          pairs ? 2 * (blockIdx.x + n / 2 * gridDim.x) + n % 2 : blockIdx.x + n * gridDim.x;
      if (i >= count) {
        return;
      }
      const uint32_t place = i % tiles;
      const uint32_t tile = place % 2 == 0 ? tiles - 1 - place / 2 : place / 2;
      body(Turn{static_cast<int>(i / tiles / heads), static_cast<int>(i / tiles % heads),
                static_cast<int>(tile * kOwnLines)},
           n);
    }
  }
};

/// A block's shared memory: `owned` operands of its own side, and two of the other.
template <class T, int width, int owned, int met_lines>
struct Pipeline {
  using Element = T;
  static constexpr int kOwned = owned;
  static constexpr int kMetLines = met_lines;
  static constexpr int kOwnDepth = width == 64 ? 2 : 1;
  static constexpr int kMetDepth =
      smaller(4, (224 * 1024 / 2 / width - kOwnDepth * owned * kOwnLines) / (2 * met_lines));

  Tile<T, kOwnLines, width> own[kOwnDepth][owned];
  Tile<T, met_lines, width> met[kMetDepth][2];
  Ring<kOwnDepth> own_ring;
  Ring<kMetDepth> met_ring;

  GPU_FUNCTION void start() {
    own_ring.start(2 * kGroupThreads / kWarp);
    met_ring.start(2 * kGroupThreads / kWarp);
  }

  GPU_FUNCTION void load_own(const TileMaps& maps, uint32_t n, const Turn& turn) {
    Barrier& arrival = own_ring.claim(n, sizeof own[0]);
#pragma unroll
    for (int i = 0; i < owned; ++i) {
      own[n % kOwnDepth][i].fetch(maps.own[i], turn.b, turn.h, turn.first, arrival);
    }
  }

  /// The caller may copy `more_bytes` towards the barrier that this gives.
  GPU_FUNCTION Barrier& load_met(const TileMaps& maps, uint32_t n, int b, int h, int first,
                                 uint32_t more_bytes = 0) {
    Barrier& arrival = met_ring.claim(n, sizeof met[0] + more_bytes);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      met[n % kMetDepth][i].fetch(maps.met[i], b, h, first, arrival);
    }
    return arrival;
  }
};

/// Calls `load(shared)` in one thread, and `compute(shared, group)` in both computing groups, which
/// get the loading group's registers.
template <class Shared, class Load, class Compute>
GPU_FUNCTION void run_pipeline(Load load, Compute compute) {
  extern __shared__ __align__(1024) unsigned char pipeline_memory[];
  auto& shared = *reinterpret_cast<Shared*>(pipeline_memory);
  if (threadIdx.x == 0) {
    shared.start();
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();
  // The shuffle tells the compiler that a warp agrees on this.
  const int group = __shfl_sync(~0U, static_cast<int>(threadIdx.x) / kGroupThreads, 0);
  if (group == 2) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x % kGroupThreads == 0) {
      load(shared);
    }
  } else {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    compute(shared, group);
  }
}

}  // namespace tenon::gpu
