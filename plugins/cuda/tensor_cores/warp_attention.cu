// Attention and its backward on the tensor cores of sm_80 and later. The method is that of
// gpu/products/attention.cu, which takes the calls that these kernels decline.
#include "tensor_cores/attention.hpp"
#include "tensor_cores/warp_products.hpp"

namespace tenon::gpu {
namespace {

constexpr int kThreads = 128;
constexpr int kMet = 64;  // the other side's lines that a block meets at a time
/// A forward warp owns this many blocks of 16 lines, and a backward warp one.
template <class T>
constexpr int kForwardBlocks = sizeof(T) == 2 ? 2 : 1;

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
constexpr bool kHasTensorCores = true;
#else
constexpr bool kHasTensorCores = false;
#endif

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

template <class T, int width>
__global__ void __launch_bounds__(kThreads) attend(AttentionCall c) {
  if constexpr (kHasTensorCores) {
    constexpr int kBlocks = kForwardBlocks<T>;
    constexpr int kForwardRows = kBlocks * kMet;
    const int64_t b = blockIdx.z;
    const int64_t h = blockIdx.y;
    // Under a causal mask the last rows have the most to do, so they start first.
    const int first = static_cast<int>(gridDim.x - 1 - blockIdx.x) * kForwardRows;
    const int own_first = first + 16 * kBlocks * warp();
    const Head<T, width> keys(c.k, b, h / c.group, c.keys, c.key_width);
    const Head<T, width> values(c.v, b, h / c.group, c.keys, c.value_width);
    const T* mask = mask_of<T>(c, b, h);
    const SharedLines<T, width> q{dynamic_shared<T>()};
    const auto k = q.from(kForwardRows);
    const auto v = k.from(kMet);
    Head<T, width>(c.q, b, h, c.rows, c.key_width).template fetch<kForwardRows>(q, first);
    keys.template fetch<kMet>(k, 0);

    Results<kBlocks, width> sums{};
    RunningSoftmax<kBlocks> softmax(1);
    const int end = static_cast<int>(c.keys_seen(first + kForwardRows));
    for (int key = 0; key < end; key += kMet) {
      await_fetches();
      values.template fetch<kMet>(v, key);
      auto p = multiply_lines<kBlocks, kMet>(q.from(16 * kBlocks * warp()), k);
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
      softmax.weigh(p);
      softmax.fade(sums);
      add_weighted(sums, p, v);
    }
    softmax.template finish<T>(c, b, h, own_first, sums);
  }
}

template <class T, int width>
__global__ void __launch_bounds__(kThreads)
    attend_back_to_rows(AttentionCall c, const RowFacts* facts) {
  if constexpr (kHasTensorCores) {
    const int64_t b = blockIdx.z;
    const int64_t h = blockIdx.y;
    const int first = static_cast<int>(gridDim.x - 1 - blockIdx.x) * kMet;
    const int own_first = first + 16 * warp();
    const Head<T, width> keys(c.k, b, h / c.group, c.keys, c.key_width);
    const Head<T, width> values(c.v, b, h / c.group, c.keys, c.value_width);
    const Head<T, width> grads(c.grad, b, h, c.rows, c.value_width);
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

    const RowFacts* of_warp = facts + facts_of(c, b, h) + own_first;
    const RowFacts own_facts[2] = {of_warp[row_in_warp(0)], of_warp[row_in_warp(1)]};
    Results<1, width> sums{};
    const int end = static_cast<int>(c.keys_seen(first + kMet));
    for (int key = 0; key < end; key += kMet) {
      await_fetches();
      if (key + kMet < end) {
        fetch(key + kMet);
      }
      auto p = multiply_lines<1, kMet>(q.from(16 * warp()), stage(key));
      auto d = multiply_lines<1, kMet>(grad.from(16 * warp()), stage(key).from(kMet));
      if (is_masked(c, own_first, key)) {
        p.for_each([&](float& s, int own, int column) {
          s = masked(c, mask, s * c.scale, own_first + row_in_warp(own), key + column) -
              own_facts[own].lse;
        });
      } else {
        p.for_each([&](float& s, int own, int) { s = s * c.scale - own_facts[own].lse; });
      }
      p.for_each([](float& s, int, int) { s = two_to(s * kLog2E); });
      d.for_each([&](float& s, int own, int) { s -= own_facts[own].delta; });
      d *= p;
      add_weighted(sums, d, stage(key));
    }
    store_gradient<T>(c.grad_q, b, h, own_first, c.rows, c.key_width, sums, c.scale);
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
        d *= p;
        add_weighted(for_k, d, stage(row));
      }
    }
    await_fetches();
    store_gradient<T>(c.grad_k, b, g, own_first, c.keys, c.key_width, for_k, c.scale);
    store_gradient<T>(c.grad_v, b, g, own_first, c.keys, c.value_width, for_v, 1);
  }
}

template <class T, int width>
TenonStatus launch_attention(const TenonCall& call, const AttentionCall& c) {
  const bool forward = call.op == TENON_OP_ATTENTION;
  const int bytes = (forward ? kForwardBlocks<T> + 2 : 6) * kMet * (width * sizeof(T) + 16);
  if (bytes > call.device->max_shared_bytes) {
    return declined("the tiles do not fit in shared memory");
  }
  const auto grid = [&](int64_t tiles, int64_t heads) {
    return Grid{dim3(tiles, heads, c.batches), kThreads, static_cast<size_t>(bytes)};
  };
  if (forward) {
    allow_shared_bytes(attend<T, width>, bytes);
    launch(call, attend<T, width>, grid(ceil_div(c.rows, kForwardBlocks<T> * kMet), c.heads), c);
    return TENON_OK;
  }
  const RowFacts* facts = find_row_facts(call, c);
  allow_shared_bytes(attend_back_to_rows<T, width>, bytes);
  allow_shared_bytes(attend_back_to_keys<T, width>, bytes);
  launch(call, attend_back_to_rows<T, width>, grid(ceil_div(c.rows, kMet), c.heads), c, facts);
  launch(call, attend_back_to_keys<T, width>, grid(ceil_div(c.keys, kMet), c.heads / c.group), c,
         facts);
  return TENON_OK;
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
  if (call.device->major < 8 || !suits_tensor_cores(c, element_size(call.inputs[0])) ||
      !was_compiled()) {
    return declined("tensor cores take aligned lines of up to 128 elements, from sm_80 on");
  }
  TenonStatus status = TENON_OK;
  dispatch<kFastFloats>(call.dtype, [&]<class T>(T) {
    status = width <= 64 ? launch_attention<T, 64>(call, c) : launch_attention<T, 128>(call, c);
  });
  return status;
}

const Registration entries(Preference::tuned,
                           {strided<attention>(TENON_OP_ATTENTION, kFastFloats),
                            strided<attention>(TENON_OP_ATTENTION_BACKWARD, kFastFloats)});

}  // namespace
}  // namespace tenon::gpu
