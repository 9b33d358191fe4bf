// Attention and its backward for the 16-bit floats, on tensor cores. The method is that of
// gpu/products/attention.cu, which takes the calls that these kernels decline.
#include "base/launch.hpp"
#include "products/attention_call.hpp"
#include "tensor_cores/fragments.hpp"

namespace tenon::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kMet = 64;           // the other side's lines that a block meets at a time
constexpr int kForwardRows = 128;  // a forward block's own lines; a backward block's are kMet
constexpr float kLog2E = 1.4426950408889634F;

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
constexpr bool kHasTensorCores = true;
#else
constexpr bool kHasTensorCores = false;
#endif

GPU_FUNCTION float two_to(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

/// One head of an operand.
template <class T, int width>
struct Head {
  T* first;
  int64_t stride;
  int64_t lines;
  int64_t elements;

  GPU_FUNCTION Head(const Heads& x, int64_t b, int64_t h, int64_t count, int64_t used)
      : first(static_cast<T*>(x.first) + x.at(b, h, 0)),
        stride(x.line),
        lines(count),
        elements(used) {}

  GPU_FUNCTION T* line(int64_t number) const { return first + number * stride; }

  template <int count>
  GPU_FUNCTION void fetch(SharedLines<T, width> target, int64_t from) const {
    target.template fetch<count, kThreads>(line(from), stride, lines - from, elements);
  }
};

/// Whether a tile of scores needs more than scaling.
GPU_FUNCTION bool is_masked(const AttentionCall& c, int64_t first_row, int64_t first_key) {
  return c.mask.first != nullptr || first_key + kMet > c.keys_seen(first_row + 1);
}

template <class T>
GPU_FUNCTION float masked(const AttentionCall& c, const T* mask, float score, int row, int key) {
  if (key >= static_cast<int>(c.keys) || (c.causal && key > row)) {
    return -INFINITY;
  }
  return mask != nullptr && row < static_cast<int>(c.rows)
             ? score + widen(mask[c.mask.at(0, 0, row, key)])
             : score;
}

template <class T>
GPU_FUNCTION const T* mask_of(const AttentionCall& c, int64_t b, int64_t h) {
  return c.mask.first != nullptr ? static_cast<T*>(c.mask.first) + c.mask.at(b, h, 0) : nullptr;
}

GPU_FUNCTION int warp() { return static_cast<int>(threadIdx.x) / kWarp; }

template <class T, int width>
__global__ void __launch_bounds__(kThreads) attend(AttentionCall c) {
  if constexpr (kHasTensorCores) {
    constexpr int kOwn = 4;
    const int64_t b = blockIdx.z;
    const int64_t h = blockIdx.y;
    // Under a causal mask the last rows have the most to do, so they start first.
    const int first = static_cast<int>(gridDim.x - 1 - blockIdx.x) * kForwardRows;
    const int own_first = first + 32 * warp();
    const Head<T, width> keys(c.k, b, h / c.group, c.keys, c.key_width);
    const Head<T, width> values(c.v, b, h / c.group, c.keys, c.value_width);
    const T* mask = mask_of<T>(c, b, h);
    const SharedLines<T, width> q{dynamic_shared<T>()};
    const auto k = q.from(kForwardRows);
    const auto v = k.from(kMet);
    Head<T, width>(c.q, b, h, c.rows, c.key_width).template fetch<kForwardRows>(q, first);
    keys.template fetch<kMet>(k, 0);

    Results<2, width> sums{};
    float greatest[kOwn] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
    float total[kOwn] = {};
    const int end = static_cast<int>(c.keys_seen(first + kForwardRows));
    for (int key = 0; key < end; key += kMet) {
      await_fetches();
      values.template fetch<kMet>(v, key);
      auto p = multiply_lines<2, kMet>(q.from(32 * warp()), k);
      await_fetches();
      if (key + kMet < end) {
        keys.template fetch<kMet>(k, key + kMet);
      }
      if (is_masked(c, own_first, key)) {
        p.for_each([&](float& s, int own, int column) {
          s = masked(c, mask, s * c.scale, own_first + row_in_warp(own), key + column);
        });
      } else {
        p.for_each([&](float& s, int, int) { s *= c.scale; });
      }
      float shift[kOwn] = {greatest[0], greatest[1], greatest[2], greatest[3]};
      p.for_each([&](float& s, int own, int) { shift[own] = fmaxf(shift[own], s); });
      float fading[kOwn];
#pragma unroll
      for (int own = 0; own < kOwn; ++own) {
        const float top = warp_reduce(shift[own], [](float x, float y) { return fmaxf(x, y); }, 4);
        shift[own] = top == -INFINITY ? 0 : top;
        fading[own] = two_to((greatest[own] - shift[own]) * kLog2E);
        greatest[own] = top;
        total[own] *= fading[own];
      }
      p.for_each([&](float& s, int own, int) {
        s = two_to((s - shift[own]) * kLog2E);
        total[own] += s;
      });
      sums.for_each([&](float& sum, int own, int) { sum *= fading[own]; });
      add_weighted(sums, p, v);
    }

    const Head<T, width> out(c.out, b, h, c.rows, c.value_width);
#pragma unroll
    for (int own = 0; own < kOwn; ++own) {
      const float sum = warp_reduce(total[own], Sum(), 4);
      if (const int row = own_first + row_in_warp(own); row < c.rows) {
        store_row(out.line(row), c.value_width, sums, own, sum == 0 ? 0 : 1 / sum);
        if (lane() % 4 == 0) {
          static_cast<float*>(c.lse.first)[c.lse.at(b, h, row)] = greatest[own] + logf(sum);
        }
      }
    }
  }
}

/// What backward needs of each row, in whole tiles. A row that has no probabilities has an lse of
/// +inf here, which makes them 0.
struct alignas(8) RowFacts {
  float lse;
  float delta;  ///< sum(grad * out)
};

GPU_FUNCTION int64_t facts_of(const AttentionCall& c, int64_t b, int64_t h) {
  return (b * c.heads + h) * ceil_div(c.rows, kMet) * kMet;
}

template <class T, int width>
__global__ void __launch_bounds__(kThreads) attend_back_to_rows(AttentionCall c, RowFacts* facts) {
  if constexpr (kHasTensorCores) {
    const int64_t b = blockIdx.z;
    const int64_t h = blockIdx.y;
    const int first = static_cast<int>(gridDim.x - 1 - blockIdx.x) * kMet;
    const int own_first = first + 16 * warp();
    const Head<T, width> keys(c.k, b, h / c.group, c.keys, c.key_width);
    const Head<T, width> values(c.v, b, h / c.group, c.keys, c.value_width);
    const Head<T, width> grads(c.grad, b, h, c.rows, c.value_width);
    const Head<T, width> out(c.out, b, h, c.rows, c.value_width);
    const T* mask = mask_of<T>(c, b, h);
    const SharedLines<T, width> q{dynamic_shared<T>()};
    const auto grad = q.from(kMet);
    const auto stage = [&](int key) { return q.from((2 + key / kMet % 2 * 2) * kMet); };
    const auto fetch = [&](int key) {
      keys.template fetch<kMet>(stage(key), key);
      values.template fetch<kMet>(stage(key).from(kMet), key);
    };
    Head<T, width>(c.q, b, h, c.rows, c.key_width).template fetch<kMet>(q, first);
    grads.template fetch<kMet>(grad, first);
    fetch(0);

    RowFacts own_facts[2];
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      const int row = own_first + row_in_warp(own);
      float delta = 0;
      float lse = -INFINITY;
      if (row < c.rows) {
        lse = static_cast<const float*>(c.lse.first)[c.lse.at(b, h, row)];
        for (int e = lane() % 4 * 8; e < c.value_width; e += 32) {
          const auto x = Pack<T>::load(grads.line(row) + e);
          const auto y = Pack<T>::load(out.line(row) + e);
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            delta += widen(x.get(i)) * widen(y.get(i));
          }
        }
      }
      own_facts[own] = {lse == -INFINITY ? INFINITY : lse, warp_reduce(delta, Sum(), 4)};
      if (lane() % 4 == 0) {
        facts[facts_of(c, b, h) + row] = own_facts[own];
      }
    }

    Results<1, width> sums{};
    const int end = static_cast<int>(c.keys_seen(first + kMet));
    for (int key = 0; key < end; key += kMet) {
      await_fetches();
      if (key + kMet < end) {
        fetch(key + kMet);
      }
      auto p = multiply_lines<1, kMet>(q.from(16 * warp()), stage(key));
      const auto d = multiply_lines<1, kMet>(grad.from(16 * warp()), stage(key).from(kMet));
      if (is_masked(c, own_first, key)) {
        p.for_each([&](float& s, int own, int column) {
          s = masked(c, mask, s * c.scale, own_first + row_in_warp(own), key + column) -
              own_facts[own].lse;
        });
      } else {
        p.for_each([&](float& s, int own, int) { s = s * c.scale - own_facts[own].lse; });
      }
#pragma unroll
      for (int n = 0; n < kMet / 2; ++n) {
        float& s = p.at[0][n / 4][n % 4];
        s = two_to(s * kLog2E) * (d.at[0][n / 4][n % 4] - own_facts[n % 4 / 2].delta);
      }
      add_weighted(sums, p, stage(key));
    }

    const Head<T, width> result(c.grad_q, b, h, c.rows, c.key_width);
#pragma unroll
    for (int own = 0; own < 2; ++own) {
      if (const int row = own_first + row_in_warp(own); row < c.rows) {
        store_row(result.line(row), c.key_width, sums, own, c.scale);
      }
    }
  }
}

template <class T, int width>
__global__ void __launch_bounds__(kThreads)
    attend_back_to_keys(AttentionCall c, const RowFacts* facts) {
  if constexpr (kHasTensorCores) {
    const int64_t b = blockIdx.z;
    const int64_t g = blockIdx.y;
    const int first = static_cast<int>(blockIdx.x) * kMet;
    const int own_first = first + 16 * warp();
    const SharedLines<T, width> k{dynamic_shared<T>()};
    const auto v = k.from(kMet);
    const auto stage = [&](int row) { return k.from((2 + row / kMet % 2 * 2) * kMet); };
    Head<T, width>(c.k, b, g, c.keys, c.key_width).template fetch<kMet>(k, first);
    Head<T, width>(c.v, b, g, c.keys, c.value_width).template fetch<kMet>(v, first);

    Results<1, width> for_k{};
    Results<1, width> for_v{};
    const int start = c.causal ? first : 0;
    const int end = static_cast<int>(c.rows);
    for (int64_t h = g * c.group; h < (g + 1) * c.group && start < end; ++h) {
      const Head<T, width> queries(c.q, b, h, c.rows, c.key_width);
      const Head<T, width> grads(c.grad, b, h, c.rows, c.value_width);
      const T* mask = mask_of<T>(c, b, h);
      const auto fetch = [&](int row) {
        queries.template fetch<kMet>(stage(row), row);
        grads.template fetch<kMet>(stage(row).from(kMet), row);
      };
      __syncthreads();
      fetch(start);
      for (int row = start; row < end; row += kMet) {
        await_fetches();
        if (row + kMet < end) {
          fetch(row + kMet);
        }
        const RowFacts* met = facts + facts_of(c, b, h) + row;
        auto p = multiply_lines<1, kMet>(k.from(16 * warp()), stage(row));
        if (is_masked(c, row, first)) {
          p.for_each([&](float& s, int own, int column) {
            s = masked(c, mask, s * c.scale, row + column, own_first + row_in_warp(own)) -
                met[column].lse;
          });
        } else {
          p.for_each([&](float& s, int, int column) { s = s * c.scale - met[column].lse; });
        }
        p.for_each([](float& s, int, int) { s = two_to(s * kLog2E); });
        add_weighted(for_v, p, stage(row).from(kMet));
        auto d = multiply_lines<1, kMet>(v.from(16 * warp()), stage(row).from(kMet));
        d.for_each([&](float& s, int, int column) { s -= met[column].delta; });
#pragma unroll
        for (int n = 0; n < kMet / 2; ++n) {
          d.at[0][n / 4][n % 4] *= p.at[0][n / 4][n % 4];
        }
        add_weighted(for_k, d, stage(row));
      }
    }
    await_fetches();

#pragma unroll
    for (int own = 0; own < 2; ++own) {
      if (const int key = own_first + row_in_warp(own); key < c.keys) {
        store_row(static_cast<T*>(c.grad_k.first) + c.grad_k.at(b, g, key), c.key_width, for_k, own,
                  c.scale);
        store_row(static_cast<T*>(c.grad_v.first) + c.grad_v.at(b, g, key), c.value_width, for_v,
                  own, 1);
      }
    }
  }
}

template <class T, int width>
TenonStatus launch_attention(const TenonCall& call, const AttentionCall& c) {
  const bool forward = call.op == TENON_OP_ATTENTION;
  const int bytes = (forward ? kForwardRows + 2 * kMet : 6 * kMet) * 2 * (width + 8);
  if (bytes > call.device->max_shared_bytes) {
    return declined("the tiles do not fit in shared memory");
  }
  const auto grid = [&](int64_t tiles, int64_t heads) {
    return Grid{dim3(tiles, heads, c.batches), kThreads, static_cast<size_t>(bytes)};
  };
  if (forward) {
    allow_shared_bytes(attend<T, width>, bytes);
    launch(call, attend<T, width>, grid(ceil_div(c.rows, kForwardRows), c.heads), c);
    return TENON_OK;
  }
  const int64_t row_tiles = ceil_div(c.rows, kMet);
  auto* facts = workspace<RowFacts>(call, c.batches * c.heads * row_tiles * kMet);
  allow_shared_bytes(attend_back_to_rows<T, width>, bytes);
  allow_shared_bytes(attend_back_to_keys<T, width>, bytes);
  launch(call, attend_back_to_rows<T, width>, grid(row_tiles, c.heads), c, facts);
  launch(call, attend_back_to_keys<T, width>, grid(ceil_div(c.keys, kMet), c.heads / c.group), c,
         facts);
  return TENON_OK;
}

/// Whether every line is whole groups of 16 aligned bytes.
bool has_wide_lines(const Heads& x) {
  return x.first == nullptr ||
         (x.element == 1 && is_aligned(x.first, 16) && (x.batch | x.head | x.line) % 8 == 0);
}

/// Code for an older GPU can run on a newer one, and then has none of the above in it.
bool was_compiled() {
  static const bool compiled = [] {
    cudaFuncAttributes attributes{};
    GPU_CALL(FuncGetAttributes, &attributes, attend<BFloat16, 64>);
    return attributes.ptxVersion >= 80;
  }();
  return compiled;
}

TenonStatus attention(const TenonCall& call) {
  const AttentionCall c(call);
  const int64_t width = larger(c.key_width, c.value_width);
  bool suits = call.device->major >= 8 && width <= 128 && (c.key_width | c.value_width) % 8 == 0 &&
               larger(c.batches, c.heads) <= 65535 && larger(c.rows, c.keys) < (1 << 30);
  for (const Heads& x : {c.q, c.k, c.v, c.out, c.grad, c.grad_q, c.grad_k, c.grad_v}) {
    suits = suits && has_wide_lines(x);
  }
  if (!suits || !was_compiled()) {
    return declined("tensor cores take aligned lines of 8, 16, ... 128 elements, from sm_80 on");
  }
  TenonStatus status = TENON_OK;
  dispatch<kHalves>(call.dtype, [&]<class T>(T) {
    status = width <= 64 ? launch_attention<T, 64>(call, c) : launch_attention<T, 128>(call, c);
  });
  return status;
}

const Registration entries(Preference::tuned,
                           {strided<attention>(TENON_OP_ATTENTION, kHalves),
                            strided<attention>(TENON_OP_ATTENTION_BACKWARD, kHalves)});

}  // namespace
}  // namespace tenon::gpu
