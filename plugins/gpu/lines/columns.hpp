// Reductions down columns, whose items are whatever a kernel likes: a pack of neighbouring lines,
// or a channel. A block takes a few items, side by side, and its other threads share their rows. If
// that leaves the GPU idle, several blocks share the rows too, and the last to finish merges what
// they found, always in the same order.
#pragma once

#include "base/collectives.hpp"
#include "base/launch.hpp"

namespace tenon::gpu {

/// Loads in flight for each thread.
constexpr int kUnroll = 4;

/// Blocks that are enough to fill the memory system, and few enough to run all at once.
inline int64_t blocks_to_fill(const TenonCall& call) {
  return smaller(4 * call.device->multiprocessors, kArrivalCounters);
}

class Columns {
 public:
  /// `side_by_side` says that neighbouring items are neighbours in memory; otherwise rows are.
  /// `state_bytes` is the size of what `merge` takes, or 0 for a kernel that does not call it.
  Columns(const TenonCall& call, int64_t items, int64_t rows, bool side_by_side, size_t state_bytes)
      : items_(items), rows_(rows), arrivals_(call.stream->arrivals) {
    int64_t across = side_by_side ? kWarp : 1;
    // With few items, narrow blocks leave fewer parts for each thread of the last one to merge.
    while (across > 4 && across * across > 2 * items) {
      across /= 2;
    }
    if (side_by_side) {
      const int64_t useful_threads = ceil_power_of_two(ceil_div(rows, kUnroll));
      across = smaller(larger(across, kBlock / useful_threads), ceil_power_of_two(items));
    }
    across_ = static_cast<int>(across);
    step_ = kBlock / across_;
    blocks_ = ceil_div(items, across);
    // Without a merge, more and shorter parts cost nothing, and even the load out.
    const int64_t wanted = (state_bytes > 0 ? 1 : 8) * blocks_to_fill(call) / blocks_;
    const int64_t batches = ceil_div(rows, step_ * kUnroll);
    const int64_t parts = larger<int64_t>(smaller(wanted, batches / 2), 1);
    part_rows_ = ceil_div(batches, parts) * step_ * kUnroll;
    parts_ = static_cast<int>(ceil_div(rows, part_rows_));
    if (parts_ > 1 && state_bytes > 0) {
      partials_ = workspace_bytes(call, blocks_ * parts_ * across_ * state_bytes);
    }
  }

  Grid grid() const { return {whole_grid(blocks_, parts_)}; }

  /// The thread's item. One that is past the end gets the last, and no rows.
  GPU_FUNCTION int64_t item() const { return smaller(own_column(), items_ - 1); }

  GPU_FUNCTION int64_t first_row() const {
    return blockIdx.y * part_rows_ + threadIdx.x / static_cast<unsigned>(across_);
  }

  GPU_FUNCTION int64_t end_row() const {
    return own_column() < items_ ? smaller<int64_t>((blockIdx.y + 1) * part_rows_, rows_) : 0;
  }

  GPU_FUNCTION int row_step() const { return step_; }

  /// Merges the states of all the threads of each item, and returns true to the one thread that
  /// then has the item's result. Every thread must make the call.
  template <class State, int n, class Merge>
  GPU_FUNCTION bool merge(State (&states)[n], State identity, Merge merge_two) const {
    const unsigned column = threadIdx.x & (across_ - 1);
#pragma unroll 1
    for (bool is_total = parts_ == 1;; is_total = true) {
#pragma unroll
      for (State& state : states) {
        state = interleaved_reduce<kBlock>(state, merge_two, across_);
      }
      if (is_total) {
        return threadIdx.x == column && own_column() < items_;
      }
      State* const partials =
          static_cast<State*>(partials_) + own_block() * parts_ * n * across_ + column;
#pragma unroll
      for (int k = 0; k < n; ++k) {
        if (threadIdx.x == column) {
          partials[(blockIdx.y * n + k) * across_] = states[k];
        }
        states[k] = identity;
      }
      if (!arrives_last(arrivals_ + own_block(), parts_)) {
        return false;
      }
#pragma unroll 1
      for (int part = static_cast<int>(threadIdx.x) / across_; part < parts_; part += step_) {
#pragma unroll
        for (int k = 0; k < n; ++k) {
          states[k] = merge_two(states[k], partials[(part * n + k) * across_]);
        }
      }
    }
  }

 private:
  GPU_FUNCTION int64_t own_column() const {
    return own_block() * across_ + (threadIdx.x & (across_ - 1));
  }

  int64_t items_;
  int64_t rows_;
  int64_t blocks_;
  int64_t part_rows_;
  int across_;
  int step_;
  int parts_;
  void* partials_ = nullptr;
  uint32_t* arrivals_;
};

}  // namespace tenon::gpu
