// Products of 16-bit tiles on the tensor cores of sm_80 and later. The layouts are those of PTX's
// mma.m16n8k16 and ldmatrix: of a block of 16 x 8 results, a thread holds two neighbours in row
// lane / 4 and the same two in row lane / 4 + 8.
#pragma once

#include "base/collectives.hpp"
#include "base/elements.hpp"

namespace tenon::gpu {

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
};

/// Where row `own` of a thread is among its warp's.
GPU_FUNCTION int row_in_warp(int own) { return 8 * own + lane() / 4; }

/// Lines of `width` elements in shared memory. The 8 spare ones spread a column over the banks.
template <class T, int width>
struct SharedLines {
  static constexpr int kPitch = width + 8;
  T* first;

  GPU_FUNCTION SharedLines from(int line) const { return {first + line * kPitch}; }

  /// Starts copying `lines` lines, with zeros past `lines_left` and `elements`. The whole block
  /// makes the call.
  template <int lines, int threads>
  GPU_FUNCTION void fetch(const T* source, int64_t stride, int64_t lines_left,
                          int64_t elements) const {
    constexpr int kPerLine = width / 8;
    const int e = static_cast<int>(threadIdx.x) % kPerLine * 8;
#pragma unroll
    for (int n = 0; n < lines * kPerLine / threads; ++n) {
      const int line = static_cast<int>(threadIdx.x) / kPerLine + n * (threads / kPerLine);
      const bool exists = line < lines_left && e < elements;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(line, e)),
                   "l"(exists ? source + line * stride + e : source), "r"(exists ? 16 : 0)
                   : "memory");
    }
  }

  /// Four blocks of 8 x 8, whose lines the threads name in turn.
  template <bool transposed>
  GPU_FUNCTION void load(uint32_t (&to)[4], int line, int e) const {
    if constexpr (transposed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(address(line, e)));
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(address(line, e)));
    }
  }

  GPU_FUNCTION uint32_t address(int line, int e) const {
    return static_cast<uint32_t>(__cvta_generic_to_shared(first + line * kPitch + e));
  }
};

/// Returns once all that the block has fetched has arrived.
GPU_FUNCTION void await_fetches() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

template <class T>
GPU_FUNCTION void multiply_add(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define TENON_MMA(type)                                                      \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])               \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, Float16>) {
    TENON_MMA("f16");
  } else {
    TENON_MMA("bf16");
  }
#undef TENON_MMA
}

/// own @ other^T
template <int blocks, int columns, class T, int width>
GPU_FUNCTION Results<blocks, columns> multiply_lines(SharedLines<T, width> own,
                                                     SharedLines<T, width> other) {
  Results<blocks, columns> products{};
#pragma unroll
  for (int e = 0; e < width; e += 16) {
    uint32_t a[blocks][4];
#pragma unroll
    for (int block = 0; block < blocks; ++block) {
      own.template load<false>(a[block], 16 * block + lane() % 16, e + lane() / 16 * 8);
    }
#pragma unroll
    for (int pair = 0; pair < columns / 16; ++pair) {
      uint32_t b[4];
      other.template load<false>(b, 16 * pair + lane() / 16 * 8 + lane() % 8,
                                 e + lane() / 8 % 2 * 8);
#pragma unroll
      for (int block = 0; block < blocks; ++block) {
        multiply_add<T>(products.at[block][2 * pair], a[block], b[0], b[1]);
        multiply_add<T>(products.at[block][2 * pair + 1], a[block], b[2], b[3]);
      }
    }
  }
  return products;
}

/// sums += weights @ other, with the weights rounded to T.
template <int blocks, int lines, class T, int width>
GPU_FUNCTION void add_weighted(Results<blocks, width>& sums, const Results<blocks, lines>& weights,
                               SharedLines<T, width> other) {
#pragma unroll
  for (int step = 0; step < lines / 16; ++step) {
    uint32_t a[blocks][4];
#pragma unroll
    for (int n = 0; n < 4 * blocks; ++n) {
      const float* pair = &weights.at[n / 4][2 * step + n % 4 / 2][n % 2 * 2];
      a[n / 4][n % 4] = narrow_pair<T>(pair[0], pair[1]);
    }
#pragma unroll
    for (int pair = 0; pair < width / 16; ++pair) {
      uint32_t b[4];
      other.template load<true>(b, 16 * step + lane() % 16, 16 * pair + lane() / 16 * 8);
#pragma unroll
      for (int block = 0; block < blocks; ++block) {
        multiply_add<T>(sums.at[block][2 * pair], a[block], b[0], b[1]);
        multiply_add<T>(sums.at[block][2 * pair + 1], a[block], b[2], b[3]);
      }
    }
  }
}

/// Writes this thread's part of its row `own`, times `factor`.
template <class T, int blocks, int width>
GPU_FUNCTION void store_row(T* row, int64_t elements, const Results<blocks, width>& sums, int own,
                            float factor) {
#pragma unroll
  for (int across = 0; across < width / 8; ++across) {
    const float* pair = &sums.at[own / 2][across][own % 2 * 2];
    if (8 * across < elements) {
      reinterpret_cast<uint32_t*>(row)[4 * across + lane() % 4] =
          narrow_pair<T>(pair[0] * factor, pair[1] * factor);
    }
  }
}

}  // namespace tenon::gpu
