// Products of tiles on the tensor cores of sm_80 and later, a warp at a time, through PTX's mma and
// ldmatrix.
#pragma once

#include "tensor_cores/results.hpp"

namespace tenon::gpu {

/// Lines of `width` elements in shared memory. The 16 spare bytes spread a column over the banks.
template <class T, int width>
struct SharedLines {
  static constexpr int kGroup = kPackSize<T>;
  static constexpr int kPitch = width + kGroup;
  T* first;

  GPU_FUNCTION SharedLines from(int line) const { return {first + line * kPitch}; }

  /// Starts copying `lines` lines, with zeros past `lines_left` and `elements`. The whole block
  /// makes the call.
  template <int lines, int threads>
  GPU_FUNCTION void fetch(const T* source, int64_t stride, int64_t lines_left,
                          int64_t elements) const {
    constexpr int kPerLine = width / kGroup;
    const int e = static_cast<int>(threadIdx.x) % kPerLine * kGroup;
#pragma unroll
    for (int n = 0; n < lines * kPerLine / threads; ++n) {
      const int line = static_cast<int>(threadIdx.x) / kPerLine + n * (threads / kPerLine);
      const bool exists = line < lines_left && e < elements;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address(line, e)),
                   "l"(exists ? source + line * stride + e : source), "r"(exists ? 16 : 0)
                   : "memory");
    }
  }

  /// Four blocks of 8 lines by 16 bytes, whose lines the threads name in turn.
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
    for (int block = 0; block < blocks; ++block) {
      weights.template round_into<T>(a[block], block, step);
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

/// A float32 sum of products, from three TF32 products for each. Tensor cores read only a factor's
/// first 11 bits, so the rest of it is a factor of its own. That leaves out 2^-20 of a term at
/// most.
struct SplitSum {
  float leading[4] = {};
  float rest[4] = {};

  template <int count>
  struct Factor {
    uint32_t head[count];
    uint32_t tail[count];

    GPU_FUNCTION void set(int i, float value) {
      head[i] = bit_cast<uint32_t>(value) & 0xffffe000;
      tail[i] = bit_cast<uint32_t>(value - bit_cast<float>(head[i]));
    }
  };

  GPU_FUNCTION static void add(float (&sum)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
  }

  GPU_FUNCTION void add(const Factor<4>& a, float b0, float b1) {
    Factor<2> b;
    b.set(0, b0);
    b.set(1, b1);
    add(rest, a.tail, b.head);
    add(leading, a.head, b.head);
    add(rest, a.head, b.tail);
  }

  /// The tail of an infinite factor is NaN.
  GPU_FUNCTION float value(int i) const {
    return fabsf(leading[i]) == INFINITY ? leading[i] : leading[i] + rest[i];
  }
};

template <int blocks, int columns, int width>
GPU_FUNCTION Results<1, columns> multiply_lines(SharedLines<float, width> own,
                                                SharedLines<float, width> other) {
  static_assert(blocks == 1);
  SplitSum sums[columns / 8];
#pragma unroll 2
  for (int e = 0; e < width; e += 8) {
    uint32_t bits[4];
    SplitSum::Factor<4> a;
    own.template load<false>(bits, lane() % 16, e + lane() / 16 * 4);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      a.set(i, bit_cast<float>(bits[i]));
    }
#pragma unroll
    for (int pair = 0; pair < columns / 16; ++pair) {
      other.template load<false>(bits, 16 * pair + lane() / 16 * 8 + lane() % 8,
                                 e + lane() / 8 % 2 * 4);
      sums[2 * pair].add(a, bit_cast<float>(bits[0]), bit_cast<float>(bits[1]));
      sums[2 * pair + 1].add(a, bit_cast<float>(bits[2]), bit_cast<float>(bits[3]));
    }
  }
  Results<1, columns> products;
#pragma unroll
  for (int n = 0; n < columns / 2; ++n) {
    products.at[0][n / 4][n % 4] = sums[n / 4].value(n % 4);
  }
  return products;
}

/// Tensor cores round their sums towards zero, so each tile's is added to `sums` outside them.
template <int lines, int width>
GPU_FUNCTION void add_weighted(Results<1, width>& sums, const Results<1, lines>& weights,
                               SharedLines<float, width> other) {
  constexpr int kAtOnce = 4;
  // The product wants a thread's terms 4 apart, and it holds neighbours. Any order of terms will
  // do.
  const float* first = other.from(lane() % 4 * 2).first + lane() / 4;
#pragma unroll
  for (int across = 0; across < width / 8; across += kAtOnce) {
    SplitSum parts[kAtOnce];
#pragma unroll
    for (int step = 0; step < lines / 8; ++step) {
      SplitSum::Factor<4> a;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        a.set(i, weights.at[0][step][i % 2 * 2 + i / 2]);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float* b = first + 8 * step * other.kPitch + 8 * (across + i);
        parts[i].add(a, b[0], b[other.kPitch]);
      }
    }
#pragma unroll
    for (int n = 0; n < 4 * kAtOnce; ++n) {
      sums.at[0][across + n / 4][n % 4] += parts[n / 4].value(n % 4);
    }
  }
}

}  // namespace tenon::gpu
