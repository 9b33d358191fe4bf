#include "tensor_cores/attention.hpp"

namespace tenon::gpu {
namespace {

constexpr int kLanesOfRow = 8;
constexpr int kRowsOfBlock = kBlock / kLanesOfRow;

template <class T>
__global__ void __launch_bounds__(kBlock) row_facts_kernel(AttentionCall c, RowFacts* facts) {
  const int64_t b = blockIdx.z;
  const int64_t h = blockIdx.y;
  const int64_t row = int64_t{blockIdx.x} * kRowsOfBlock + threadIdx.x / kLanesOfRow;
  float delta = 0;
  float lse = -INFINITY;
  if (row < c.rows) {
    lse = static_cast<const float*>(c.lse.first)[c.lse.at(b, h, row)];
    const T* grad = static_cast<T*>(c.grad.first) + c.grad.at(b, h, row);
    const T* out = static_cast<T*>(c.out.first) + c.out.at(b, h, row);
    for (int e = lane() % kLanesOfRow * kPackSize<T>; e < c.value_width;
         e += kLanesOfRow * kPackSize<T>) {
      const auto x = Pack<T>::load(grad + e);
      const auto y = Pack<T>::load(out + e);
#pragma unroll
      for (int i = 0; i < kPackSize<T>; ++i) {
        delta += widen(x.get(i)) * widen(y.get(i));
      }
    }
  }
  delta = warp_reduce(delta, Sum(), kLanesOfRow);
  if (lane() % kLanesOfRow == 0) {
    facts[facts_of(c, b, h) + row] = {lse == -INFINITY ? INFINITY : lse, delta};
  }
}

}  // namespace

bool suits_tensor_cores(const AttentionCall& c, int element_bytes) {
  const int group = 16 / element_bytes;
  for (const Heads& x : {c.q, c.k, c.v, c.out, c.grad, c.grad_q, c.grad_k, c.grad_v}) {
    if (x.first != nullptr &&
        (x.element != 1 || !is_aligned(x.first, 16) || (x.batch | x.head | x.line) % group != 0)) {
      return false;
    }
  }
  return larger(c.key_width, c.value_width) <= 128 && (c.key_width | c.value_width) % group == 0 &&
         larger(c.batches, c.heads) <= 65535 && larger(c.rows, c.keys) < (1 << 30);
}

const RowFacts* find_row_facts(const TenonCall& call, const AttentionCall& c) {
  auto* facts = workspace<RowFacts>(call, facts_of(c, c.batches, 0));
  const Grid grid{dim3(facts_of(c, 0, 1) / kRowsOfBlock, c.heads, c.batches)};
  dispatch<kFastFloats>(call.dtype,
                        [&]<class T>(T) { launch(call, row_facts_kernel<T>, grid, c, facts); });
  return facts;
}

}  // namespace tenon::gpu
