// Attention and its backward in float32 arithmetic, a tile at a time, so that the scores never
// reach memory. After Dao, "FlashAttention-2" (2023). Backward visits each tile of scores twice,
// once for q and once for k and v, and so needs no atomic additions.
#include "base/collectives.hpp"
#include "base/launch.hpp"
#include "products/any_element.hpp"
#include "products/attention_call.hpp"

namespace tenon::gpu {
namespace {

// A block owns a tile of lines and meets the other side's lines a tile at a time. A thread has
// kOwn of its block's lines, and every kLanes-th of the others.
constexpr int kLines = 32;
constexpr int kOwn = 2;
constexpr int kLanes = 8;
constexpr int kOthers = kLines / kLanes;
constexpr int kThreads = kLines / kOwn * kLanes;
constexpr int kMaxWidth = 128;
using Quad = Pack<float, 4>;
constexpr int kQuads = kMaxWidth / 4 / kLanes;

using Scores = float[kOwn][kOthers];
using Sums = float[kOwn][kQuads][4];

GPU_FUNCTION int own_line(int i) { return static_cast<int>(threadIdx.x) / kLanes * kOwn + i; }
GPU_FUNCTION int other_line(int j) { return static_cast<int>(threadIdx.x) % kLanes + j * kLanes; }

/// Floats from one line of a tile to the next: an odd number of quads, which spreads the banks.
GPU_SHARED_FUNCTION int pitch_of(int64_t width) {
  return static_cast<int>(ceil_div(width, 4) | 1) * 4;
}

/// Lines of one operand in shared memory, with zeros past its ends.
struct Tile {
  float* values;
  int width;

  GPU_FUNCTION Quad quad(int line, int e) const {
    return Quad::load(values + line * pitch_of(width) + e);
  }

  /// Every thread of the block makes the call.
  GPU_FUNCTION void load(const Heads& x, int64_t first, int64_t lines_left, uint32_t dtype) const {
    __syncthreads();
    for (int line = static_cast<int>(threadIdx.x) / kWarp; line < kLines;
         line += kThreads / kWarp) {
      for (int e = lane(); e < pitch_of(width); e += kWarp) {
        values[line * pitch_of(width) + e] =
            line < lines_left && e < width
                ? load_any<float>(x.first, first + x.at(0, 0, line, e), dtype)
                : 0;
      }
    }
    __syncthreads();
  }
};

GPU_FUNCTION Tile shared_tile(const AttentionCall& c, int number, int64_t width) {
  const int room = kLines * pitch_of(larger(c.key_width, c.value_width));
  return {dynamic_shared<float>() + number * room, static_cast<int>(width)};
}

/// The products of this thread's own lines with its other lines.
GPU_FUNCTION void multiply(const Tile& own, const Tile& other, Scores& scores) {
#pragma unroll
  for (int n = 0; n < kOwn * kOthers; ++n) {
    scores[n / kOthers][n % kOthers] = 0;
  }
  for (int e = 0; e < own.width; e += 4) {
    const Quad a[kOwn] = {own.quad(own_line(0), e), own.quad(own_line(1), e)};
#pragma unroll
    for (int j = 0; j < kOthers; ++j) {
      const Quad b = other.quad(other_line(j), e);
#pragma unroll
      for (int n = 0; n < kOwn * 4; ++n) {
        scores[n / 4][j] += a[n / 4].get(n % 4) * b.get(n % 4);
      }
    }
  }
}

/// Adds the other lines, times `weights`, to each own line's sums. The whole block makes the call.
static GPU_FUNCTION void accumulate(const Scores& weights, const Tile& other, Sums& sums) {
  __shared__ float shared[kLines][kLines + 1];
  __syncthreads();
#pragma unroll
  for (int n = 0; n < kOwn * kOthers; ++n) {
    shared[own_line(n / kOthers)][other_line(n % kOthers)] = weights[n / kOthers][n % kOthers];
  }
  __syncthreads();
#pragma unroll 2
  for (int line = 0; line < kLines; ++line) {
    const float weight[kOwn] = {shared[own_line(0)][line], shared[own_line(1)][line]};
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      if (4 * other_line(quad) < other.width) {
        const Quad b = other.quad(line, 4 * other_line(quad));
#pragma unroll
        for (int n = 0; n < kOwn * 4; ++n) {
          sums[n / 4][quad][n % 4] += weight[n / 4] * b.get(n % 4);
        }
      }
    }
  }
}

GPU_FUNCTION void store(const float (&sums)[kQuads][4], float factor, const Heads& x, int64_t first,
                        int64_t width, uint32_t dtype) {
#pragma unroll
  for (int n = 0; n < kQuads * 4; ++n) {
    if (const int e = 4 * other_line(n / 4) + n % 4; e < width) {
      store_any(x.first, first + e * x.element, dtype, sums[n / 4][n % 4] * factor);
    }
  }
}

GPU_FUNCTION float score(const AttentionCall& c, float product, int64_t b, int64_t h, int64_t row,
                         int64_t key) {
  if (row >= c.rows || key >= c.keys_seen(row + 1)) {
    return -INFINITY;
  }
  const Heads& mask = c.mask;
  return product * c.scale + (mask.first != nullptr
                                  ? load_any<float>(mask.first, mask.at(b, h, row, key), c.dtype)
                                  : 0);
}

GPU_FUNCTION float probability(const AttentionCall& c, float product, int64_t b, int64_t h,
                               int64_t row, int64_t key) {
  if (row >= c.rows || key >= c.keys) {
    return 0;
  }
  const float lse = static_cast<const float*>(c.lse.first)[c.lse.at(b, h, row)];
  return lse == -INFINITY ? 0 : expf(score(c, product, b, h, row, key) - lse);
}

/// Which lines of which head a block owns.
struct Work {
  int64_t b;
  int64_t h;
  int64_t first;

  GPU_FUNCTION Work(int64_t heads, int64_t lines) {
    const auto tiles = static_cast<unsigned>(ceil_div(lines, kLines));
    b = blockIdx.x / tiles / static_cast<unsigned>(heads);
    h = blockIdx.x / tiles % static_cast<unsigned>(heads);
    first = int64_t{blockIdx.x % tiles} * kLines;
  }
};

__global__ void __launch_bounds__(kThreads) attend(AttentionCall c) {
  const auto [b, h, first] = Work(c.heads, c.rows);
  const Tile q = shared_tile(c, 0, c.key_width);
  const Tile k = shared_tile(c, 1, c.key_width);
  const Tile v = shared_tile(c, 1, c.value_width);
  q.load(c.q, c.q.at(b, h, first), c.rows - first, c.dtype);
  Sums sums = {};
  float greatest[kOwn] = {-INFINITY, -INFINITY};
  float total[kOwn] = {};
  for (int64_t key = 0; key < c.keys_seen(first + kLines); key += kLines) {
    Scores p;
    k.load(c.k, c.k.at(b, h / c.group, key), c.keys - key, c.dtype);
    multiply(q, k, p);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      float top = greatest[i];
#pragma unroll
      for (int j = 0; j < kOthers; ++j) {
        p[i][j] = score(c, p[i][j], b, h, first + own_line(i), key + other_line(j));
        top = Max()(top, p[i][j]);
      }
      top = warp_reduce(top, Max(), kLanes);
      const float shift = top == -INFINITY ? 0 : top;
      const float fading = expf(greatest[i] - shift);
      greatest[i] = top;
      total[i] *= fading;
#pragma unroll
      for (int j = 0; j < kOthers; ++j) {
        p[i][j] = expf(p[i][j] - shift);
        total[i] += p[i][j];
      }
#pragma unroll
      for (int n = 0; n < kQuads * 4; ++n) {
        sums[i][n / 4][n % 4] *= fading;
      }
    }
    v.load(c.v, c.v.at(b, h / c.group, key), c.keys - key, c.dtype);
    accumulate(p, v, sums);
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const float sum = warp_reduce(total[i], Sum(), kLanes);
    if (const int64_t row = first + own_line(i); row < c.rows) {
      store(sums[i], sum == 0 ? 0 : 1 / sum, c.out, c.out.at(b, h, row), c.value_width, c.dtype);
      if (other_line(0) == 0) {
        static_cast<float*>(c.lse.first)[c.lse.at(b, h, row)] = greatest[i] + logf(sum);
      }
    }
  }
}

/// Also leaves each row's sum(grad * out) in `deltas`.
__global__ void __launch_bounds__(kThreads) attend_back_to_rows(AttentionCall c, float* deltas) {
  const auto [b, h, first] = Work(c.heads, c.rows);
  const Tile q = shared_tile(c, 0, c.key_width);
  const Tile grad = shared_tile(c, 1, c.value_width);
  const Tile k = shared_tile(c, 2, c.key_width);
  const Tile v = shared_tile(c, 2, c.value_width);
  q.load(c.q, c.q.at(b, h, first), c.rows - first, c.dtype);
  grad.load(c.grad, c.grad.at(b, h, first), c.rows - first, c.dtype);
  float delta[kOwn] = {};
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int64_t row = first + own_line(i);
    for (int e = other_line(0); e < c.value_width && row < c.rows; e += kLanes) {
      delta[i] += grad.values[own_line(i) * pitch_of(grad.width) + e] *
                  load_any<float>(c.out.first, c.out.at(b, h, row, e), c.dtype);
    }
    delta[i] = warp_reduce(delta[i], Sum(), kLanes);
    if (row < c.rows && other_line(0) == 0) {
      deltas[(b * c.heads + h) * c.rows + row] = delta[i];
    }
  }
  Sums sums = {};
  for (int64_t key = 0; key < c.keys_seen(first + kLines); key += kLines) {
    Scores p;
    Scores d;
    v.load(c.v, c.v.at(b, h / c.group, key), c.keys - key, c.dtype);
    multiply(grad, v, d);
    k.load(c.k, c.k.at(b, h / c.group, key), c.keys - key, c.dtype);
    multiply(q, k, p);
#pragma unroll
    for (int n = 0; n < kOwn * kOthers; ++n) {
      const int i = n / kOthers;
      const int j = n % kOthers;
      const int64_t met = key + other_line(j);
      const float weight = probability(c, p[i][j], b, h, first + own_line(i), met);
      d[i][j] = met < c.keys ? weight * (d[i][j] - delta[i]) : 0;
    }
    accumulate(d, k, sums);
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (const int64_t row = first + own_line(i); row < c.rows) {
      store(sums[i], c.scale, c.grad_q, c.grad_q.at(b, h, row), c.key_width, c.dtype);
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    attend_back_to_keys(AttentionCall c, const float* deltas) {
  const auto [b, g, first] = Work(c.heads / c.group, c.keys);
  const Tile k = shared_tile(c, 0, c.key_width);
  const Tile v = shared_tile(c, 1, c.value_width);
  const Tile q = shared_tile(c, 2, c.key_width);
  const Tile grad = shared_tile(c, 2, c.value_width);
  k.load(c.k, c.k.at(b, g, first), c.keys - first, c.dtype);
  v.load(c.v, c.v.at(b, g, first), c.keys - first, c.dtype);
  Sums for_k = {};
  Sums for_v = {};
  for (int64_t h = g * c.group; h < (g + 1) * c.group; ++h) {
    for (int64_t row = c.causal ? first : 0; row < c.rows; row += kLines) {
      Scores p;
      Scores d;
      q.load(c.q, c.q.at(b, h, row), c.rows - row, c.dtype);
      multiply(k, q, p);
      grad.load(c.grad, c.grad.at(b, h, row), c.rows - row, c.dtype);
      multiply(v, grad, d);
#pragma unroll
      for (int n = 0; n < kOwn * kOthers; ++n) {
        const int i = n / kOthers;
        const int j = n % kOthers;
        const int64_t met = row + other_line(j);
        p[i][j] = probability(c, p[i][j], b, h, met, first + own_line(i));
        d[i][j] = met < c.rows ? p[i][j] * (d[i][j] - deltas[(b * c.heads + h) * c.rows + met]) : 0;
      }
      accumulate(p, grad, for_v);
      q.load(c.q, c.q.at(b, h, row), c.rows - row, c.dtype);
      accumulate(d, q, for_k);
    }
  }
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    if (const int64_t key = first + own_line(i); key < c.keys) {
      store(for_k[i], c.scale, c.grad_k, c.grad_k.at(b, g, key), c.key_width, c.dtype);
      store(for_v[i], 1, c.grad_v, c.grad_v.at(b, g, key), c.value_width, c.dtype);
    }
  }
}

TenonStatus attention(const TenonCall& call) {
  const AttentionCall c(call);
  const int64_t width = larger(c.key_width, c.value_width);
  const int64_t row_blocks = c.batches * c.heads * ceil_div(c.rows, kLines);
  const int64_t key_blocks = c.batches * (c.heads / c.group) * ceil_div(c.keys, kLines);
  if (width > kMaxWidth || capped_blocks(row_blocks + key_blocks) < row_blocks + key_blocks) {
    return declined("a head is wider than 128, or there are more tiles than a grid has blocks");
  }
  const size_t tile_bytes = sizeof(float) * kLines * pitch_of(width);
  if (call.op == TENON_OP_ATTENTION) {
    launch(call, attend, {capped_blocks(row_blocks), kThreads, 2 * tile_bytes}, c);
    return TENON_OK;
  }
  const int most = 3 * static_cast<int>(sizeof(float)) * kLines * pitch_of(kMaxWidth);
  allow_shared_bytes(attend_back_to_rows, most);
  allow_shared_bytes(attend_back_to_keys, most);
  auto* deltas = workspace<float>(call, c.batches * c.heads * c.rows);
  launch(call, attend_back_to_rows, {capped_blocks(row_blocks), kThreads, 3 * tile_bytes}, c,
         deltas);
  launch(call, attend_back_to_keys, {capped_blocks(key_blocks), kThreads, 3 * tile_bytes}, c,
         deltas);
  return TENON_OK;
}

const Registration entries = {
    strided<attention>(TENON_OP_ATTENTION, kFastFloats),
    strided<attention>(TENON_OP_ATTENTION_BACKWARD, kFastFloats),
};

}  // namespace
}  // namespace tenon::gpu
