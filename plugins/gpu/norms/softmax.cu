// The softmax family, and cross-entropy.
#include <limits>

#include "lines/combiner.hpp"
#include "lines/team.hpp"

namespace tenon::gpu {
namespace {

template <class W>
struct Exponentials {
  W top;  ///< the maximum or NaN, but finite in place of -inf
  W sum;  ///< of exp(x - top)
};

/// In one pass, by rescaling the sum whenever the maximum grows.
template <class T, int n>
GPU_FUNCTION Exponentials<Wide<T>> sum_exponentials(Team<T, n>& team, Held<T>& x) {
  using W = Wide<T>;
  constexpr W kLowestFinite = std::numeric_limits<W>::lowest();
  W top = kLowestFinite;
  W sum = 0;
  team.sweep(
      [&](int64_t start, const auto& piece) {
        W values[kWidth<T>];
        piece.widen_into(values);
        x.line.mask(start, values, kLowest<W>);
        const W former = top;
#pragma unroll
        for (const W value : values) {
          top = max_or_nan(top, value);
        }
        sum *= term_exp(former - top);
#pragma unroll
        for (const W value : values) {
          sum += term_exp(value - top);
        }
      },
      x);
  const W line_top = team.reduce(top, Max{});
  return {line_top, team.reduce(sum * term_exp(top - line_top), Sum{})};
}

template <class T>
__global__ void __launch_bounds__(kLargestTeam, kBlocksAtOnce<T>)
    softmax_kernel(const Lines<2> lines, const Teams teams, bool is_log) {
  using W = Wide<T>;
  Team<T, 2> team(lines, teams);
  Held<T> x{team.line(0)};
  const Exponentials<W> all = sum_exponentials(team, x);
  const W scale = is_log ? std::log(all.sum) : 1 / all.sum;
  const Line<T> out = team.line(1);
  team.sweep_again(
      [&](int64_t start, const auto& piece) {
        W values[kWidth<T>];
        piece.widen_into(values);
#pragma unroll
        for (W& value : values) {
          value = is_log ? (value - all.top) - scale : fast_exp(value - all.top) * scale;
        }
        out.store(start, values);
      },
      x);
}

void softmax(const TenonCall& call) {
  const Lines<2> lines({call.inputs[0], call.outputs[0]}, static_cast<int>(call.attrs[0].as.i));
  const Teams teams(call, lines);
  dispatch<kFloats>(call.dtype, [&]<class T>(T) {
    launch(call, softmax_kernel<T>, teams.grid(), lines, teams, call.op == TENON_OP_LOG_SOFTMAX);
  });
}

template <class T>
__global__ void __launch_bounds__(kLargestTeam)
    softmax_backward_kernel(const Lines<3> lines, const Teams teams, bool is_log) {
  using W = Wide<T>;
  Team<T, 3> team(lines, teams);
  Held<T> result{team.line(0)};
  Held<T> grad{team.line(1)};
  W sum = 0;
  team.sweep(
      [&](int64_t, const auto& results, const auto& grads) {
#pragma unroll
        for (int k = 0; k < kWidth<T>; ++k) {
          sum += widen(grads.get(k)) * (is_log ? 1 : widen(results.get(k)));
        }
      },
      result, grad);
  sum = team.reduce(sum, Sum{});
  const Line<T> out = team.line(2);
  team.sweep_again(
      [&](int64_t start, const auto& results, const auto& grads) {
        W values[kWidth<T>];
#pragma unroll
        for (int k = 0; k < kWidth<T>; ++k) {
          const W g = widen(grads.get(k));
          const W y = widen(results.get(k));
          values[k] = is_log ? g - fast_exp(y) * sum : y * (g - sum);
        }
        out.store(start, values);
      },
      result, grad);
}

void softmax_backward(const TenonCall& call) {
  const Lines<3> lines({call.inputs[1], call.inputs[0], call.outputs[0]},
                       static_cast<int>(call.attrs[0].as.i));
  const Teams teams(call, lines);
  dispatch<kFloats>(call.dtype, [&]<class T>(T) {
    launch(call, softmax_backward_kernel<T>, teams.grid(), lines, teams,
           call.op == TENON_OP_LOG_SOFTMAX_BACKWARD);
  });
}

/// What cross_entropy and its backward op have one of for each row.
template <class W>
struct Rows {
  Vector<int64_t> target;
  Vector<W> loss;  ///< or its gradient
  Vector<W> top;
  Vector<W> log_sum;
  int64_t ignore_index;
  Reporter reporter;
};

template <class T>
__global__ void __launch_bounds__(kLargestTeam, kBlocksAtOnce<T>)
    cross_entropy_kernel(const Lines<1> lines, const Teams teams, const Rows<Wide<T>> rows) {
  using W = Wide<T>;
  Team<T, 1> team(lines, teams);
  const int64_t row = team.number();
  Held<T> x{team.line(0)};
  const Exponentials<W> all = sum_exponentials(team, x);
  if (!team.leads()) {
    return;
  }
  // Only a row of -inf has no term of 1.
  const W top = all.sum == 0 ? kLowest<W> : all.top;
  // NOLINTNEXTLINE(misc-redundant-expression): NaN if `top` is not finite
  const W log_sum = all.sum == 0 ? top - top : std::log(all.sum);
  const int64_t target = rows.target[row];
  const bool counts = target != rows.ignore_index && rows.reporter.admits(target, lines.length);
  rows.top[row] = top;
  rows.log_sum[row] = log_sum;
  rows.loss[row] = counts ? log_sum - (widen(x.line[target]) - top) : 0;
}

void cross_entropy(const TenonCall& call) {
  const Lines<1> lines({call.inputs[0]}, 1);
  const Teams teams(call, lines);
  dispatch<kFloats>(call.dtype, [&]<class T>(T) {
    launch(call, cross_entropy_kernel<T>, teams.grid(), lines, teams,
           {call.inputs[1], call.outputs[0], call.outputs[1], call.outputs[2],
            call.attrs[TENON_CROSS_ENTROPY_IGNORE_INDEX].as.i, Reporter(call)});
  });
}

template <class T>
__global__ void __launch_bounds__(kLargestTeam, kBlocksAtOnce<T>)
    cross_entropy_backward_kernel(const Lines<2> lines, const Teams teams,
                                  const Rows<Wide<T>> rows) {
  using W = Wide<T>;
  Team<T, 2> team(lines, teams);
  const int64_t row = team.number();
  const int64_t target = rows.target[row];
  const bool counts = target != rows.ignore_index && rows.reporter.admits(target, lines.length);
  const W grad = rows.loss[row];
  const W top = rows.top[row];
  const W log_sum = rows.log_sum[row];
  Held<T> x{team.line(0)};
  const Line<T> out = team.line(1);
  team.sweep(
      [&](int64_t start, const auto& piece) {
        const auto distance = static_cast<uint64_t>(target) - static_cast<uint64_t>(start);
        const int at_target = static_cast<int>(smaller<uint64_t>(distance, kWidth<T>));
        W values[kWidth<T>];
#pragma unroll
        for (int k = 0; k < kWidth<T>; ++k) {
          const W share = fast_exp((widen(piece.get(k)) - top) - log_sum);
          values[k] = counts ? grad * (k == at_target ? share - 1 : share) : 0;
        }
        out.store(start, values);
      },
      x);
}

void cross_entropy_backward(const TenonCall& call) {
  const Lines<2> lines({call.inputs[1], call.outputs[0]}, 1);
  const Teams teams(call, lines);
  dispatch<kFloats>(call.dtype, [&]<class T>(T) {
    launch(call, cross_entropy_backward_kernel<T>, teams.grid(), lines, teams,
           {call.inputs[2], call.inputs[0], call.inputs[3], call.inputs[4],
            call.attrs[TENON_CROSS_ENTROPY_BACKWARD_IGNORE_INDEX].as.i, Reporter(call)});
  });
}

const Registration entries = {
    strided<softmax>(TENON_OP_SOFTMAX, kFloats),
    strided<softmax>(TENON_OP_LOG_SOFTMAX, kFloats),
    strided<softmax_backward>(TENON_OP_SOFTMAX_BACKWARD, kFloats),
    strided<softmax_backward>(TENON_OP_LOG_SOFTMAX_BACKWARD, kFloats),
    strided<cross_entropy>(TENON_OP_CROSS_ENTROPY, kFloats),
    strided<cross_entropy_backward>(TENON_OP_CROSS_ENTROPY_BACKWARD, kFloats),
};

}  // namespace
}  // namespace tenon::gpu
