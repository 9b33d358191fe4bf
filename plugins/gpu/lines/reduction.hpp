// Reduces each line along a dimension to one value. A Reducer has:
//
//   Input, Output, State     the operands' element types, and what is known of part of a line
//   start()                  the State of nothing
//   neutral()                a value that changes no State
//   visit(body)              calls body(step), where step(state, value, position) takes in an
//                            element that comes after all those in `state`
//   operator()(a, b)         merges two States, in either order
//   result(state)            the output, before it is rounded
#pragma once

#include "base/view.hpp"
#include "base/walk.hpp"
#include "lines/columns.hpp"
#include "lines/line.hpp"

namespace tenon::gpu {

/// The packs that a thread loads at once. Narrow integers are too rare to be worth the longer code.
template <class T>
constexpr int kBatch = std::is_integral_v<T> && sizeof(T) < 4 ? 1 : kUnroll;

/// Each line has `threads`, which take its packs in turn: either part of a block, or all that
/// `columns` gives it.
template <class Reducer>
static __global__ void __launch_bounds__(kBlock)
    reduce_lines_kernel(const Lines<2> lines, int log_threads, const Columns columns,
                        const Reducer reducer) {
  using T = typename Reducer::Input;
  const int threads = 1 << log_threads;
  const bool has_blocks = threads == kBlock;
  const int member = static_cast<int>(threadIdx.x) & (threads - 1);
  const int64_t number = own_item() >> log_threads;
  const auto place = lines.offsets(smaller(number, lines.count - 1));
  const int shift = lines.shift<T>(place);
  const Line<T> x = lines.line<T>(place, 0, shift);
  const int64_t end = number >= lines.count ? 0 : has_blocks ? columns.end_row() : lines.packs;

  typename Reducer::State state[1] = {reducer.start()};
  for (int64_t pack = has_blocks ? columns.first_row() : member; pack < end;
       pack += kBatch<T> * threads) {
    const auto start = [&](int u) { return (pack + u * threads) * kWidth<T> - shift; };
    Pack<T, kWidth<T>> pieces[kBatch<T>] = {};
#pragma unroll
    for (int u = 0; u < kBatch<T>; ++u) {
      if (start(u) < lines.length) {
        pieces[u] = x.load(start(u));
      }
    }
#pragma unroll
    for (int u = 0; u < kBatch<T>; ++u) {
      if (start(u) < lines.length) {
        Wide<T> values[kWidth<T>];
        pieces[u].widen_into(values);
        x.mask(start(u), values, reducer.neutral());
        reducer.visit([&](auto step) {
#pragma unroll
          for (int k = 0; k < kWidth<T>; ++k) {
            step(state[0], values[k], start(u) + k);
          }
        });
      }
    }
  }

  bool has_result = member == 0 && number < lines.count;
  if (has_blocks) {
    has_result = columns.merge(state, reducer.start(), reducer);
  } else {
    state[0] = group_reduce(state[0], reducer, threads);
  }
  if (has_result) {
    using Out = typename Reducer::Output;
    *lines.first<Out>(place, 1) = narrow<Out>(reducer.result(state[0]));
  }
}

/// A thread takes a pack of neighbouring lines, whose elements are `stride` apart.
template <class Reducer>
static __global__ void __launch_bounds__(kBlock)
    reduce_columns_kernel(const Walk<2> walk, int64_t stride, const Columns columns,
                          const Reducer reducer) {
  using T = typename Reducer::Input;
  const Cursor<2, kWidth<T>> cursor(walk, columns.item());
  typename Reducer::State states[kWidth<T>];
#pragma unroll
  for (auto& state : states) {
    state = reducer.start();
  }
  const int64_t end = columns.end_row();
  const int apart = columns.row_step();
  for (int64_t row = columns.first_row(); row < end; row += kBatch<T> * apart) {
    Pack<T, kWidth<T>> pieces[kBatch<T>] = {};
#pragma unroll
    for (int u = 0; u < kBatch<T>; ++u) {
      if (row + u * apart < end) {
        pieces[u] = cursor.template load<T>(0, (row + u * apart) * stride);
      }
    }
#pragma unroll
    for (int u = 0; u < kBatch<T>; ++u) {
      if (row + u * apart < end) {
        reducer.visit([&](auto step) {
#pragma unroll
          for (int k = 0; k < kWidth<T>; ++k) {
            step(states[k], widen(pieces[u].get(k)), row + u * apart);
          }
        });
      }
    }
  }
  if (columns.merge(states, reducer.start(), reducer)) {
    Wide<typename Reducer::Output> results[kWidth<T>];
#pragma unroll
    for (int k = 0; k < kWidth<T>; ++k) {
      results[k] = reducer.result(states[k]);
    }
    cursor.template store_as<typename Reducer::Output>(1, results);
  }
}

template <class Reducer>
void reduce_along(const TenonCall& call, int dim, const Reducer& reducer) {
  using T = typename Reducer::Input;
  constexpr size_t kStateBytes = sizeof(typename Reducer::State);
  const TenonTensor* const tensors[] = {call.inputs[0], call.outputs[0]};
  const Lines<2> lines(tensors, dim);
  if (lines.neighbours > 0) {
    const int64_t stride = lines.strides[0];
    const Walk<2> walk(tensors, kWidth<T>, Layout(tensors, 2, 1U << dim),
                       {.unaligned = unaligned_if(0, stride, kWidth<T>)});
    const Columns columns(call, walk.packing.items, lines.length, true, kWidth<T> * kStateBytes);
    launch(call, reduce_columns_kernel<Reducer>, columns.grid(), walk, stride, columns, reducer);
    return;
  }
  // Where there are lines to spare, longer shares of each save merging.
  const bool are_many = lines.count >= blocks_to_fill(call) * (kBlock / kWarp);
  int log_threads = lines.packs > 1 ? 1 : 0;
  while (1 << log_threads < kBlock &&
         (kUnroll << log_threads) * (are_many && 1 << log_threads >= kWarp ? 4 : 1) < lines.packs) {
    ++log_threads;
  }
  const Columns columns(call, lines.count, lines.packs, false,
                        1 << log_threads == kBlock ? kStateBytes : 0);
  launch(call, reduce_lines_kernel<Reducer>,
         1 << log_threads == kBlock ? columns.grid() : thread_for_each(lines.count << log_threads),
         lines, log_threads, columns, reducer);
}

}  // namespace tenon::gpu
