// What the kernels of attention on tensor cores share.
#pragma once

#include "base/launch.hpp"
#include "products/attention_call.hpp"
#include "tensor_cores/results.hpp"

namespace tenon::gpu {

constexpr float kLog2E = 1.4426950408889634F;

GPU_FUNCTION float two_to(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Whether every line of every operand but the mask is whole groups of 16 aligned bytes, at most
/// 128 elements long, and whether a grid can count the heads and an int the lines.
bool suits_tensor_cores(const AttentionCall& c, int element_bytes);

/// What backward needs of a row. One that is past the end or has no probabilities has an lse of
/// +inf here, which makes them 0.
struct alignas(8) RowFacts {
  static constexpr int kTile = 128;  ///< each head has a multiple of this many

  float lse;
  float delta;  ///< sum(grad * out)
};

GPU_SHARED_FUNCTION int64_t facts_of(const AttentionCall& c, int64_t b, int64_t h) {
  return (b * c.heads + h) * ceil_div(c.rows, RowFacts::kTile) * RowFacts::kTile;
}

/// Queues the kernel that works them out, in the call's workspace.
const RowFacts* find_row_facts(const TenonCall& call, const AttentionCall& c);

/// The softmax of a thread's rows, whose scores come a tile at a time.
template <int blocks>
class RunningSoftmax {
 public:
  static constexpr int kOwn = 2 * blocks;

  /// The scores are yet to be multiplied by `scale`, which is positive.
  GPU_FUNCTION explicit RunningSoftmax(float scale) : scale_(scale) {
#pragma unroll
    for (float& top : greatest_) {
      top = -INFINITY;
    }
  }

  /// Turns scores into weights, relative to each row's greatest score so far.
  template <int columns>
  GPU_FUNCTION void weigh(Results<blocks, columns>& scores) {
    const float factor = scale_ * kLog2E;
    float shift[kOwn];
#pragma unroll
    for (int own = 0; own < kOwn; ++own) {
      shift[own] = greatest_[own];
    }
    scores.for_each([&](float& s, int own, int) { shift[own] = fmaxf(shift[own], s); });
#pragma unroll
    for (int own = 0; own < kOwn; ++own) {
      const float top = warp_reduce(shift[own], [](float x, float y) { return fmaxf(x, y); }, 4);
      shift[own] = top == -INFINITY ? 0 : top;
      fading_[own] = two_to((greatest_[own] - shift[own]) * factor);
      greatest_[own] = top;
      total_[own] *= fading_[own];
    }
    // One fused step would leave the rounding error of a huge shift in the exponent.
    scores.for_each([&](float& s, int own, int) {
      s = two_to((s - shift[own]) * factor);
      total_[own] += s;
    });
  }

  /// Brings sums of the earlier weights to the scale of the latest.
  template <int width>
  GPU_FUNCTION void fade(Results<blocks, width>& sums) const {
    sums.for_each([&](float& sum, int own, int) { sum *= fading_[own]; });
  }

  /// Writes `out` and `lse` for the warp's rows, which start at `first`.
  template <class T, int width>
  GPU_FUNCTION void finish(const AttentionCall& c, int64_t b, int64_t h, int first,
                           const Results<blocks, width>& sums) const {
#pragma unroll
    for (int own = 0; own < kOwn; ++own) {
      const float sum = warp_reduce(total_[own], Sum(), 4);
      if (const int row = first + row_in_warp(own); row < c.rows) {
        sums.store_row(static_cast<T*>(c.out.first) + c.out.at(b, h, row), c.value_width, own,
                       sum == 0 ? 0 : 1 / sum);
        if (lane() % 4 == 0) {
          static_cast<float*>(c.lse.first)[c.lse.at(b, h, row)] =
              greatest_[own] * scale_ + logf(sum);
        }
      }
    }
  }

 private:
  float scale_;
  float greatest_[kOwn];
  float total_[kOwn] = {};
  float fading_[kOwn];
};

/// Writes a warp's lines of a gradient, which start at `first` of the head's `lines`.
template <class T, int width>
GPU_FUNCTION void store_gradient(const Heads& x, int64_t b, int64_t h, int first, int64_t lines,
                                 int64_t elements, const Results<1, width>& sums, float factor) {
#pragma unroll
  for (int own = 0; own < 2; ++own) {
    if (const int line = first + row_in_warp(own); line < lines) {
      sums.store_row(static_cast<T*>(x.first) + x.at(b, h, line), elements, own, factor);
    }
  }
}

}  // namespace tenon::gpu
