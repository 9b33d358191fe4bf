// A group of threads works along each line with a running total. Where lines are too few to fill
// the GPU they are cut into parts, and a first launch finds each part's total.
#include "lines/columns.hpp"
#include "lines/combiner.hpp"
#include "lines/line.hpp"

namespace tenon::gpu {
namespace {

struct Groups {
  int log_threads;
  int64_t part_length;
  void* totals;  ///< [part][line]
};

template <class W>
struct Prefix {
  W before;  ///< the values of the group's earlier threads, combined
  W all;
};

template <class W, class Combine>
GPU_FUNCTION Prefix<W> scan_group(W value, W identity, Combine combine, int threads) {
  if (threads == 1) {
    return {identity, value};
  }
  const int lanes = smaller(threads, kWarp);
  const int place = lane() & (lanes - 1);
  for (int distance = 1; distance < lanes; distance *= 2) {
    const W earlier = shuffle(value, lane() - distance + kWarp);
    value = place >= distance ? combine(earlier, value) : value;
  }
  const W previous = shuffle(value, lane() - 1 + kWarp);
  Prefix<W> prefix{place > 0 ? previous : identity, shuffle(value, lane() | (lanes - 1))};
  if (threads > kWarp) {
    __shared__ W of_warp[kBlock / kWarp];
    const int warps = threads / kWarp;
    const int own = static_cast<int>(threadIdx.x / kWarp);
    __syncthreads();  // an earlier call may still be reading
    if (lane() == 0) {
      of_warp[own] = prefix.all;
    }
    __syncthreads();
    prefix.all = identity;
#pragma unroll 1
    for (int warp = own & -warps; warp < (own & -warps) + warps; ++warp) {
      prefix.before = warp == own ? combine(prefix.all, prefix.before) : prefix.before;
      prefix.all = combine(prefix.all, of_warp[warp]);
    }
  }
  return prefix;
}

template <class T>
__global__ void __launch_bounds__(kBlock)
    scan_kernel(const Lines<2> lines, const Groups groups, const Combiner<Wide<T>> combiner,
                bool only_totals) {
  using W = Wide<T>;
  constexpr int kCount = kWidth<T>;
  const int threads = 1 << groups.log_threads;
  const int member = static_cast<int>(threadIdx.x) & (threads - 1);
  // A group past the last line joins in the shuffles and barriers, but writes nothing.
  const bool is_idle = own_item() >> groups.log_threads >= lines.count;
  const int64_t number = smaller(own_item() >> groups.log_threads, lines.count - 1);
  const auto place = lines.offsets(number);
  const Line<T> x = lines.line<T>(place, 0, 0);
  const Line<T> out = lines.line<T>(place, 1, 0);
  W* const totals = static_cast<W*>(groups.totals);

  W carry = combiner.identity;
  if (!only_totals && blockIdx.y > 0) {
    for (unsigned part = member; part < blockIdx.y; part += threads) {
      carry = combiner(carry, totals[part * lines.count + number]);
    }
    carry = group_reduce(carry, combiner, threads);
  }

  const int64_t begin = blockIdx.y * groups.part_length;
  const int64_t end = smaller(begin + groups.part_length, lines.length);
  const auto work_along = [&](auto combine) {
    Pack<T, kCount> next = x.load(begin + member * kCount);
    for (int64_t base = begin; base < end; base += threads * kCount) {
      const int64_t start = base + member * kCount;
      W values[kCount];
      next.widen_into(values);
      if (base + threads * kCount < end) {
        next = x.load(start + threads * kCount);
      }
      x.mask(start, values, combiner.identity);
#pragma unroll
      for (int k = 1; k < kCount; ++k) {
        values[k] = combine(values[k - 1], values[k]);
      }
      if (only_totals) {
        carry = combine(carry, values[kCount - 1]);
        continue;
      }
      const Prefix<W> prefix = scan_group(values[kCount - 1], combiner.identity, combine, threads);
      const W before = combine(carry, prefix.before);
      carry = combine(carry, prefix.all);
#pragma unroll
      for (W& value : values) {
        value = combine(before, value);
      }
      if (!is_idle && start < end) {
        out.store(start, values);
      }
    }
  };
  combiner.kind == TENON_COMBINE_SUM ? work_along(Sum{}) : work_along(combiner);

  if (only_totals) {
    carry = group_reduce(carry, combiner, threads);
    if (member == 0 && !is_idle) {
      totals[blockIdx.y * lines.count + number] = carry;
    }
  }
}

void scan(const TenonCall& call) {
  const Lines<2> lines({call.inputs[0], call.outputs[0]},
                       static_cast<int>(call.attrs[TENON_SCAN_DIM].as.i));
  dispatch<kAll>(call.dtype, [&]<class T>(T) {
    const int64_t packs = ceil_div(lines.length, kWidth<T>);
    const int64_t enough_threads = 2 * blocks_to_fill(call) * kBlock;
    // Neighbouring lines want neighbouring threads, and a single warp needs no barrier.
    const int most = lines.neighbours >= kWarp                   ? 1
                     : lines.count * kWarp >= enough_threads / 4 ? kWarp
                                                                 : kBlock;
    Groups groups{};
    while (1 << groups.log_threads < smaller<int64_t>(packs, most)) {
      ++groups.log_threads;
    }
    const int64_t threads = lines.count << groups.log_threads;
    const int64_t steps = ceil_div(packs, 1 << groups.log_threads);
    // Parts cost a second reading, and each combines the totals of all those before it.
    int64_t parts =
        smaller(smaller(enough_threads / threads, steps / 4), int64_t{256} << groups.log_threads);
    parts = parts >= 4 ? parts : 1;
    groups.part_length = ceil_div(steps, parts) * kWidth<T> << groups.log_threads;
    parts = ceil_div(lines.length, groups.part_length);

    const Combiner<Wide<T>> combiner(call.attrs[TENON_SCAN_COMBINER]);
    const int64_t blocks = ceil_div(threads, kBlock);
    if (parts > 1) {
      groups.totals = workspace<Wide<T>>(call, (parts - 1) * lines.count);
      launch(call, scan_kernel<T>, {whole_grid(blocks, static_cast<int>(parts - 1))}, lines, groups,
             combiner, true);
    }
    launch(call, scan_kernel<T>, {whole_grid(blocks, static_cast<int>(parts))}, lines, groups,
           combiner, false);
  });
}

const Registration entries = {strided<scan>(TENON_OP_SCAN, kAll)};

}  // namespace
}  // namespace tenon::gpu
