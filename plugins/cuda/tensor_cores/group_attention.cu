// Attention and its backward for the 16-bit floats on Hopper, after Shah et al., "FlashAttention-3"
// (2024). As in gpu/products/attention.cu, backward visits each tile of scores twice.
#include "host/vendor.hpp"
#include "tensor_cores/group_pipeline.hpp"

namespace tenon::gpu {
namespace {

template <class T, int width>
using Forward = Pipeline<T, width, 1, kOwnLines>;

template <class T, int width>
using BackToRows = Pipeline<T, width, 2, kOwnLines>;

/// Two wide gradients leave registers for only half a tile of scores.
template <class T, int width, class Base = Pipeline<T, width, 2, width == 64 ? 128 : 64>>
struct BackToKeys : Base {
  alignas(16) RowFacts facts[Base::kMetDepth][Base::kMetLines];
};

GPU_FUNCTION int key_tiles(const AttentionCall& c, const Turn& turn) {
  return static_cast<int>(ceil_div(c.keys_seen(turn.first + kOwnLines), kOwnLines));
}

/// From the last tile to the first, so that only the first one met has keys to hide.
template <class Shared>
GPU_FUNCTION void load_keys_for_rows(Shared& shared, const AttentionCall& c, const TileMaps& maps,
                                     const Schedule& schedule) {
  uint32_t loads = 0;
  schedule.for_each_turn([&](const Turn& turn, uint32_t n) {
    const int g = turn.h / static_cast<int>(c.group);
    int tile = key_tiles(c, turn) - 1;
    // The block is done with an earlier tile of keys before it is with its rows.
    shared.load_met(maps, loads++, turn.b, g, tile * kOwnLines);
    shared.load_own(maps, n, turn);
    while (--tile >= 0) {
      shared.load_met(maps, loads++, turn.b, g, tile * kOwnLines);
    }
  });
}

GPU_FUNCTION void hide_keys(Results<1, kOwnLines>& scores, const AttentionCall& c, int first_row,
                            int first_key) {
  int seen[2];
#pragma unroll
  for (int own = 0; own < 2; ++own) {
    seen[own] = static_cast<int>(c.keys_seen(first_row + row_in_warp(own) + 1)) - first_key;
  }
  scores.for_each([&](float& s, int own, int column) { s = column < seen[own] ? s : -INFINITY; });
}

template <class T, int width>
__global__ void __launch_bounds__(kPipelineThreads, 1)
    attend(const __grid_constant__ AttentionCall c, const __grid_constant__ TileMaps maps,
           const Schedule schedule, const RowFacts*) {
  using Shared = Forward<T, width>;
  const auto compute = [&](Shared& shared, int group) {
    uint32_t loads = 0;
    schedule.for_each_turn([&](const Turn& turn, uint32_t n) {
      const int first = turn.first + 16 * warp();
      const int tiles = key_tiles(c, turn);
      const auto& q = shared.own[shared.own_ring.await(n)][0];
      const auto* met = shared.met[shared.met_ring.await(loads)];
      Results<1, kOwnLines> scores;
      start_multiplying(scores, q, group * kGroupRows, met[0]);
      await_products<0>(scores);
      hide_keys(scores, c, first, (tiles - 1) * kOwnLines);
      RunningSoftmax<1> softmax(c.scale);
      softmax.weigh(scores);
      Weights<T, kOwnLines> weights(scores);
      Results<1, width> sums{};
      // One tile's softmax runs beside the previous tile's second product.
      for (int tile = 1; tile < tiles; ++tile) {
        const auto* next = shared.met[shared.met_ring.await(loads + 1)];
        start_multiplying(scores, q, group * kGroupRows, next[0]);
        start_adding(sums, weights, met[1]);
        await_products<1>(scores);
        softmax.weigh(scores);
        await_products<0>(sums);
        shared.met_ring.release(loads++);
        softmax.fade(sums);
        weights = Weights<T, kOwnLines>(scores);
        met = next;
      }
      shared.own_ring.release(n);
      start_adding(sums, weights, met[1]);
      await_products<0>(sums);
      shared.met_ring.release(loads++);
      softmax.finish<T>(c, turn.b, turn.h, first, sums);
    });
  };
  run_pipeline<Shared>([&](Shared& s) { load_keys_for_rows(s, c, maps, schedule); }, compute);
}

template <class T, int width>
__global__ void __launch_bounds__(kPipelineThreads, 1)
    attend_back_to_rows(const __grid_constant__ AttentionCall c,
                        const __grid_constant__ TileMaps maps, const Schedule schedule,
                        const RowFacts* facts) {
  using Shared = BackToRows<T, width>;
  const auto compute = [&](Shared& shared, int group) {
    const float factor = c.scale * kLog2E;
    uint32_t loads = 0;
    schedule.for_each_turn([&](const Turn& turn, uint32_t n) {
      const int first = turn.first + 16 * warp();
      const int tiles = key_tiles(c, turn);
      const RowFacts* of_warp = facts + facts_of(c, turn.b, turn.h) + first;
      const RowFacts row[2] = {of_warp[row_in_warp(0)], of_warp[row_in_warp(1)]};
      const auto* own = shared.own[shared.own_ring.await(n)];
      Results<1, width> sums{};
      for (int tile = tiles - 1; tile >= 0; --tile) {
        const auto* met = shared.met[shared.met_ring.await(loads)];
        Results<1, kOwnLines> p;
        Results<1, kOwnLines> d;
        start_multiplying(p, own[0], group * kGroupRows, met[0]);
        start_multiplying(d, own[1], group * kGroupRows, met[1]);
        await_products<1>(p);
        if (tile == tiles - 1) {
          hide_keys(p, c, first, tile * kOwnLines);
        }
        p.for_each([&](float& s, int i, int) { s = two_to(s * factor - row[i].lse * kLog2E); });
        await_products<0>(d);
        if (tile == 0) {
          shared.own_ring.release(n);
        }
        d.for_each([&](float& s, int i, int) { s -= row[i].delta; });
        d *= p;
        Weights<T, kOwnLines> weights(d);
        start_adding(sums, weights, met[0]);
        await_products<0>(sums);
        shared.met_ring.release(loads++);
      }
      store_gradient<T>(c.grad_q, turn.b, turn.h, first, c.rows, c.key_width, sums, c.scale);
    });
  };
  run_pipeline<Shared>([&](Shared& s) { load_keys_for_rows(s, c, maps, schedule); }, compute);
}

/// Calls `body(h, row)` for each tile of rows that sees a tile of keys.
template <int lines, class Body>
GPU_FUNCTION void for_each_row_tile(const AttentionCall& c, const Turn& turn, Body body) {
  const int group = static_cast<int>(c.group);
  for (int h = turn.h * group; h < (turn.h + 1) * group; ++h) {
    for (int row = c.causal ? turn.first : 0; row < static_cast<int>(c.rows); row += lines) {
      body(h, row);
    }
  }
}

template <class T, int width>
__global__ void __launch_bounds__(kPipelineThreads, 1)
    attend_back_to_keys(const __grid_constant__ AttentionCall c,
                        const __grid_constant__ TileMaps maps, const Schedule schedule,
                        const RowFacts* facts) {
  using Shared = BackToKeys<T, width>;
  constexpr int kMet = Shared::kMetLines;
  const auto load = [&](Shared& shared) {
    uint32_t loads = 0;
    schedule.for_each_turn([&](const Turn& turn, uint32_t n) {
      shared.load_own(maps, n, turn);
      for_each_row_tile<kMet>(c, turn, [&](int h, int row) {
        auto& target = shared.facts[loads % Shared::kMetDepth];
        Barrier& arrival = shared.load_met(maps, loads++, turn.b, h, row, sizeof target);
        copy_bytes(target, facts + facts_of(c, turn.b, h) + row, sizeof target, arrival);
      });
    });
  };
  const auto compute = [&](Shared& shared, int group) {
    uint32_t loads = 0;
    schedule.for_each_turn([&](const Turn& turn, uint32_t n) {
      const int first = turn.first + 16 * warp();
      const auto* own = shared.own[shared.own_ring.await(n)];
      Results<1, width> for_k{};
      Results<1, width> for_v{};
      for_each_row_tile<kMet>(c, turn, [&](int, int row) {
        const uint32_t slot = shared.met_ring.await(loads);
        const auto* met = shared.met[slot];
        const RowFacts* of_row = shared.facts[slot];
        Results<1, kMet> p;
        Results<1, kMet> d;
        start_multiplying(p, own[0], group * kGroupRows, met[0]);
        start_multiplying(d, own[1], group * kGroupRows, met[1]);
        await_products<1>(p);
        if (c.causal && row < turn.first + kOwnLines) {
          p.for_each([&](float& s, int i, int column) {
            s = first + row_in_warp(i) - row <= column ? s : -INFINITY;
          });
        }
        p.for_each([&](float& s, int, int column) {
          s = two_to(s * (c.scale * kLog2E) - of_row[column].lse * kLog2E);
        });
        await_products<0>(d);
        d.for_each([&](float& s, int, int column) { s -= of_row[column].delta; });
        d *= p;
        Weights<T, kMet> probabilities(p);
        Weights<T, kMet> weights(d);
        start_adding(for_v, probabilities, met[1]);
        start_adding(for_k, weights, met[0]);
        await_products<0>(for_k, for_v);
        shared.met_ring.release(loads++);
      });
      shared.own_ring.release(n);
      store_gradient<T>(c.grad_k, turn.b, turn.h, first, c.keys, c.key_width, for_k, c.scale);
      store_gradient<T>(c.grad_v, turn.b, turn.h, first, c.keys, c.value_width, for_v, 1);
    });
  };
  run_pipeline<Shared>(load, compute);
}

/// The operands that have a line for each row, or those that have one for each key.
struct Side {
  Heads operands[2];  ///< as wide as a key, and as a value
  int64_t heads;
  int64_t lines;

  int64_t tiles() const { return ceil_div(lines, kOwnLines); }

  /// Whether the copy engine can step through them, which it does forwards, by under 2^40 bytes.
  bool can_be_mapped(const AttentionCall& c) const {
    const auto fits = [](int64_t size, int64_t stride) {
      return size == 1 || (stride > 0 && stride < int64_t{1} << 39);
    };
    for (const Heads& x : operands) {
      if (x.first != nullptr &&
          !(fits(c.batches, x.batch) && fits(heads, x.head) && fits(lines, x.line))) {
        return false;
      }
    }
    return c.batches * heads * tiles() < (1 << 30);
  }

  CUtensorMap map(const AttentionCall& c, int operand, uint32_t tile_lines) const {
    static const auto encode =
        vendor::driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
    const Heads& x = operands[operand];
    const auto bytes = [](int64_t stride) { return uint64_t(larger<int64_t>(stride, 8)) * 2; };
    const uint64_t sizes[] = {uint64_t(operand == 0 ? c.key_width : c.value_width), uint64_t(lines),
                              uint64_t(heads), uint64_t(c.batches)};
    const uint64_t strides[] = {bytes(x.line), bytes(x.head), bytes(x.batch)};
    const uint32_t box[] = {kPanel, tile_lines, 1, 1};
    const uint32_t steps[] = {1, 1, 1, 1};
    CUtensorMap made;
    if (encode(&made, CU_TENSOR_MAP_DATA_TYPE_UINT16, 4, x.first, sizes, strides, box, steps,
               CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS) {
      fail(TENON_FAILED, "the driver could not map an operand of attention for the copy engine");
    }
    return made;
  }
};

template <class Shared, class Kernel>
void launch_pipeline(const TenonCall& call, Kernel* kernel, const AttentionCall& c, const Side& own,
                     const Side& met, const RowFacts* facts) {
  static_assert(sizeof(Shared) <= 227 * 1024);
  TileMaps maps{};
  for (int i = 0; i < Shared::kOwned; ++i) {
    maps.own[i] = own.map(c, i, kOwnLines);
  }
  for (int i = 0; i < 2; ++i) {
    maps.met[i] = met.map(c, i, Shared::kMetLines);
  }
  const auto count = static_cast<uint32_t>(c.batches * own.heads * own.tiles());
  const auto blocks = smaller<uint32_t>(count, call.device->multiprocessors);
  const Schedule schedule{static_cast<uint32_t>(own.tiles()), static_cast<uint32_t>(own.heads),
                          count, c.causal && count > blocks};
  allow_shared_bytes(kernel, sizeof(Shared));
  launch(call, kernel, {blocks, kPipelineThreads, sizeof(Shared)}, c, maps, schedule, facts);
}

template <class T, int width>
void launch_attention(const TenonCall& call, const AttentionCall& c, const Side& rows,
                      const Side& keys) {
  if (call.op == TENON_OP_ATTENTION) {
    launch_pipeline<Forward<T, width>>(call, attend<T, width>, c, rows, keys, nullptr);
    return;
  }
  const RowFacts* facts = find_row_facts(call, c);
  launch_pipeline<BackToRows<T, width>>(call, attend_back_to_rows<T, width>, c, rows, keys, facts);
  launch_pipeline<BackToKeys<T, width>>(call, attend_back_to_keys<T, width>, c, keys, rows, facts);
}

TenonStatus attention(const TenonCall& call) {
  const AttentionCall c(call);
  const Side rows{{c.q, c.grad}, c.heads, c.rows};
  const Side keys{{c.k, c.v}, c.heads / c.group, c.keys};
  if (call.device->major != 9 || call.device->minor != 0 || c.mask.first != nullptr ||
      !std::isnormal(c.scale) || c.scale < 0 || !suits_tensor_cores(c, 2) ||
      !rows.can_be_mapped(c) || !keys.can_be_mapped(c)) {
    return declined("these kernels are for sm_90, without a mask, and with aligned lines");
  }
  dispatch<kHalves>(call.dtype, [&]<class T>(T) {
    (larger(c.key_width, c.value_width) <= 64 ? launch_attention<T, 64>
                                              : launch_attention<T, 128>)(call, c, rows, keys);
  });
  return TENON_OK;
}

const Registration entries(Preference::one_architecture,
                           {strided<attention>(TENON_OP_ATTENTION, kHalves),
                            strided<attention>(TENON_OP_ATTENTION_BACKWARD, kHalves)});

}  // namespace
}  // namespace tenon::gpu
