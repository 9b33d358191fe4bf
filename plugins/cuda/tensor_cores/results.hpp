// How a warp holds the results of tensor cores, in PTX's mma and wgmma alike: of a block of 16 x 8,
// a thread has two neighbours in row lane / 4, and the same two in row lane / 4 + 8.
#pragma once

#include "base/collectives.hpp"
#include "base/elements.hpp"

namespace tenon::gpu {

GPU_FUNCTION int warp() { return static_cast<int>(threadIdx.x) / kWarp; }

/// Where row `own` of a thread is among its warp's.
GPU_FUNCTION int row_in_warp(int own) { return 8 * own + lane() / 4; }

/// A warp's results: `blocks` of 16 rows, each of `columns`.
template <int blocks, int columns>
struct Results {
  float at[blocks][columns / 8][4];

  /// Calls `visit(value, own, column)`, where `own` counts this thread's 2 * blocks rows.
  template <class Visit>
  GPU_FUNCTION void for_each(Visit visit) {
#pragma unroll
    for (int n = 0; n < blocks * columns / 2; ++n) {
      const int block = n / (columns / 2);
      const int across = n / 4 % (columns / 8);
      visit(at[block][across][n % 4], 2 * block + n % 4 / 2, 8 * across + lane() % 4 * 2 + n % 2);
    }
  }

  GPU_FUNCTION void operator*=(const Results& other) {
#pragma unroll
    for (int n = 0; n < blocks * columns / 2; ++n) {
      at[n / (columns / 2)][n / 4 % (columns / 8)][n % 4] *=
          other.at[n / (columns / 2)][n / 4 % (columns / 8)][n % 4];
    }
  }

  /// The columns from 16 * `step` on, rounded to a 16-bit T, as the left factor of a product.
  template <class T>
  GPU_FUNCTION void round_into(uint32_t (&factor)[4], int block, int step) const {
#pragma unroll
    for (int n = 0; n < 4; ++n) {
      const float* pair = &at[block][2 * step + n / 2][n % 2 * 2];
      factor[n] = narrow_pair<T>(pair[0], pair[1]);
    }
  }

  /// Writes this thread's part of its row `own`, times `factor`.
  template <class T>
  GPU_FUNCTION void store_row(T* row, int64_t elements, int own, float factor) const {
#pragma unroll
    for (int across = 0; across < columns / 8; ++across) {
      const float* pair = &at[own / 2][across][own % 2 * 2];
      if (const int e = 8 * across + lane() % 4 * 2; e < static_cast<int>(elements)) {
        if constexpr (std::is_same_v<T, float>) {
          *reinterpret_cast<float2*>(row + e) = {pair[0] * factor, pair[1] * factor};
        } else {
          *reinterpret_cast<uint32_t*>(row + e) =
              narrow_pair<T>(pair[0] * factor, pair[1] * factor);
        }
      }
    }
  }
};

}  // namespace tenon::gpu
