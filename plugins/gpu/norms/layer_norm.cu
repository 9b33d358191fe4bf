// layer_norm, and rms_norm, which is the same without a mean.
#include "base/walk.hpp"
#include "lines/columns.hpp"
#include "lines/team.hpp"

namespace tenon::gpu {
namespace {

/// A pack of the weight or the bias, or `absent` throughout if there is none.
template <class T, int n>
GPU_FUNCTION void load_parameter(const Team<T, n>& team, const Vector<T>& parameter, int64_t start,
                                 Wide<T> absent, Wide<T> (&values)[kWidth<T>]) {
  if (parameter.first != nullptr) {
    team.line(parameter).load(start).widen_into(values);
    return;
  }
#pragma unroll
  for (Wide<T>& value : values) {
    value = absent;
  }
}

enum { kInput, kMean, kRstd, kOut, kGrad };

template <class T>
__global__ void __launch_bounds__(kLargestTeam, kBlocksAtOnce<T>)
    norm_kernel(const Lines<4> lines, const Teams teams, const Vector<T> weight,
                const Vector<T> bias, Wide<T> eps) {
  using W = Wide<T>;
  Team<T, 4> team(lines, teams);
  const bool centres = lines.addresses[kMean] != nullptr;
  const auto length = static_cast<W>(lines.length);
  Held<T> x{team.line(kInput)};

  W sum = 0;
  team.sweep(
      [&](int64_t, const auto& piece) {
#pragma unroll
        for (int k = 0; k < kWidth<T>; ++k) {
          const W value = widen(piece.get(k));
          sum += centres ? value : value * value;
        }
      },
      x);
  const W average = team.reduce(sum, Sum{}) / length;

  // The mean of the deviations is what rounding took from the mean. It makes a constant line exact.
  const W rough_mean = centres ? average : 0;
  W correction = 0;
  W variance = average;
  if (centres) {
    Pair<W> sums{};
    team.sweep_again(
        [&](int64_t start, const auto& piece) {
          W values[kWidth<T>];
          piece.widen_into(values);
          x.line.mask(start, values, rough_mean);
#pragma unroll
          for (const W value : values) {
            sums.first += value - rough_mean;
            sums.second += (value - rough_mean) * (value - rough_mean);
          }
        },
        x);
    sums = team.reduce(sums, Sum{});
    correction = sums.first / length;
    variance = max_or_nan<W>(sums.second / length - correction * correction, 0);
  }
  const W rstd = reciprocal_root(variance + eps);
  if (team.leads()) {
    team.statistic(kRstd) = rstd;
    if (centres) {
      team.statistic(kMean) = rough_mean + correction;
    }
  }

  const Line<T> out = team.line(kOut);
  team.sweep_again(
      [&](int64_t start, const auto& piece) {
        W values[kWidth<T>];
        W weights[kWidth<T>];
        W biases[kWidth<T>];
        load_parameter(team, weight, start, W{1}, weights);
        load_parameter(team, bias, start, -W{0}, biases);
#pragma unroll
        for (int k = 0; k < kWidth<T>; ++k) {
          const W centred = widen(piece.get(k)) - rough_mean - correction;
          values[k] = centred * rstd * weights[k] + biases[k];
        }
        out.store(start, values);
      },
      x);
}

void norm(const TenonCall& call) {
  const bool centres = call.op == TENON_OP_LAYER_NORM;
  const TenonTensor* x = call.inputs[0];
  const Lines<4> lines({x, centres ? call.outputs[1] : nullptr, call.outputs[call.output_count - 1],
                        call.outputs[0]},
                       x->dl.ndim - 1);
  const Teams teams(call, lines);
  dispatch<kFloats>(call.dtype, [&]<class T>(T) {
    launch(call, norm_kernel<T>, teams.grid(), lines, teams, call.inputs[1],
           centres ? call.inputs[2] : nullptr, static_cast<Wide<T>>(call.attrs[0].as.f));
  });
}

template <class T>
__global__ void __launch_bounds__(kLargestTeam)
    input_gradient_kernel(const Lines<5> lines, const Teams teams, const Vector<T> weight) {
  using W = Wide<T>;
  Team<T, 5> team(lines, teams);
  const bool centres = lines.addresses[kMean] != nullptr;
  const W mean = centres ? team.statistic(kMean) : 0;
  const W rstd = team.statistic(kRstd);
  Held<T> x{team.line(kInput)};
  Held<T> grad{team.line(kGrad)};

  Pair<W> sums{};
  team.sweep(
      [&](int64_t start, const auto& xs, const auto& grads) {
        W weights[kWidth<T>];
        load_parameter(team, weight, start, W{1}, weights);
#pragma unroll
        for (int k = 0; k < kWidth<T>; ++k) {
          const W g = widen(grads.get(k)) * weights[k];
          sums.first += g;
          sums.second += g * (widen(xs.get(k)) - mean);
        }
      },
      x, grad);
  sums = team.reduce(sums, Sum{});
  const W level = centres ? sums.first / static_cast<W>(lines.length) : 0;
  const W slope = sums.second * rstd / static_cast<W>(lines.length);

  const Line<T> out = team.line(kOut);
  team.sweep_again(
      [&](int64_t start, const auto& xs, const auto& grads) {
        W values[kWidth<T>];
        load_parameter(team, weight, start, W{1}, values);
#pragma unroll
        for (int k = 0; k < kWidth<T>; ++k) {
          const W h = (widen(xs.get(k)) - mean) * rstd;
          values[k] = rstd * (widen(grads.get(k)) * values[k] - level - h * slope);
        }
        out.store(start, values);
      },
      x, grad);
}

/// The walk is along one line of x and of grad, and `lines` takes it to the others.
template <class T>
__global__ void __launch_bounds__(kBlock)
    parameter_gradients_kernel(const Walk<2> walk, const Lines<5> lines, const Columns columns,
                               const Vector<T> grad_weight, const Vector<T> grad_bias) {
  using W = Wide<T>;
  constexpr int kRows = kUnroll / 2;
  const Cursor<2, kWidth<T>> cursor(walk, columns.item());
  Pair<W> sums[kWidth<T>] = {};
  const int64_t end = columns.end_row();
  for (int64_t row = columns.first_row(); row < end; row += kRows * columns.row_step()) {
    Pack<T, kWidth<T>> xs[kRows];
    Pack<T, kWidth<T>> grads[kRows];
    W means[kRows];
    W rstds[kRows];
#pragma unroll
    for (int u = 0; u < kRows; ++u) {
      const auto place = lines.offsets(smaller(row + u * columns.row_step(), end - 1));
      xs[u] = cursor.template load<T>(0, place[kInput]);
      grads[u] = cursor.template load<T>(1, place[kGrad]);
      means[u] = lines.addresses[kMean] != nullptr ? *lines.first<W>(place, kMean) : 0;
      rstds[u] = *lines.first<W>(place, kRstd);
    }
#pragma unroll
    for (int u = 0; u < kRows; ++u) {
      if (row + u * columns.row_step() < end) {
#pragma unroll
        for (int k = 0; k < kWidth<T>; ++k) {
          const W g = widen(grads[u].get(k));
          sums[k].first += g * ((widen(xs[u].get(k)) - means[u]) * rstds[u]);
          sums[k].second += g;
        }
      }
    }
  }
  if (columns.merge(sums, Pair<W>{}, Sum{})) {
#pragma unroll
    for (int k = 0; k < kWidth<T>; ++k) {
      if (k < cursor.count()) {
        grad_weight[cursor.position(k)] = narrow<T>(sums[k].first);
        if (grad_bias.first != nullptr) {
          grad_bias[cursor.position(k)] = narrow<T>(sums[k].second);
        }
      }
    }
  }
}

void norm_backward(const TenonCall& call) {
  const bool centres = call.op == TENON_OP_LAYER_NORM_BACKWARD;
  const TenonTensor* grad = call.inputs[0];
  const TenonTensor* x = call.inputs[1];
  const int last = x->dl.ndim - 1;
  const Lines<5> lines({x, centres ? call.inputs[3] : nullptr, call.inputs[call.input_count - 1],
                        call.outputs[0], grad},
                       last);
  const Teams teams(call, lines);
  const Layout rows({x, grad}, 1U << last);
  dispatch<kFloats>(call.dtype, [&]<class T>(T) {
    launch(call, input_gradient_kernel<T>, teams.grid(), lines, teams, call.inputs[2]);

    const uint32_t unaligned =
        (rows.steps_by(0, kWidth<T>) ? 0U : 1U) | (rows.steps_by(1, kWidth<T>) ? 0U : 2U);
    const Walk<2> walk({x, grad}, kWidth<T>, Layout({x, grad}, ~(1U << last)),
                       {.unaligned = unaligned});
    const Columns columns(call, walk.packing.items, lines.count, true,
                          kWidth<T> * sizeof(Pair<Wide<T>>));
    launch(call, parameter_gradients_kernel<T>, columns.grid(), walk, lines, columns,
           call.outputs[1], centres ? call.outputs[2] : nullptr);
  });
}

const Registration entries = {
    strided<norm>(TENON_OP_LAYER_NORM, kFloats),
    strided<norm>(TENON_OP_RMS_NORM, kFloats),
    strided<norm_backward>(TENON_OP_LAYER_NORM_BACKWARD, kFloats),
    strided<norm_backward>(TENON_OP_RMS_NORM_BACKWARD, kFloats),
};

}  // namespace
}  // namespace tenon::gpu
