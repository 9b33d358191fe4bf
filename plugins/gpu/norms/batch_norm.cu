// batch_norm, as sums over each channel and then a pass that applies them. In both a thread keeps
// to its channels: one, or a pack of them if they are innermost in memory.
#include "base/walk.hpp"
#include "lines/columns.hpp"
#include "lines/team.hpp"

namespace tenon::gpu {
namespace {

/// The first of the `n` operands is x.
template <int n>
struct Channels {
  Walk<n> walk;
  Columns columns;
  bool are_packed;
  /// The walk's item is `columns.item() * item_step + row * row_step`.
  int64_t item_step;
  int64_t row_step;

  /// The channel of each element of the thread's packs.
  template <int width>
  GPU_FUNCTION void find(int64_t (&channels)[width]) const {
    const Cursor<n, width> cursor(walk, columns.item() * item_step);
#pragma unroll
    for (int k = 0; k < width; ++k) {
      channels[k] = are_packed ? cursor.position(k) : columns.item();
    }
  }

  /// Calls `body(cursor, packs)` with the thread's packs of the first `inputs` operands.
  template <class T, int inputs, class Body>
  GPU_FUNCTION void for_each_pack(Body body) const {
    const int64_t first = columns.item() * item_step;
    const int64_t end = columns.end_row();
    const int apart = columns.row_step();
    for (int64_t row = columns.first_row(); row < end; row += 2 * apart) {
      const bool has_two = row + apart < end;
      const Cursor<n, kWidth<T>> cursors[2] = {
          {walk, first + row * row_step}, {walk, first + (has_two ? row + apart : row) * row_step}};
      Pack<T, kWidth<T>> packs[2][inputs];
#pragma unroll
      for (int i = 0; i < 2 * inputs; ++i) {
        packs[i / inputs][i % inputs] = cursors[i / inputs].template load<T>(i % inputs);
      }
      body(cursors[0], packs[0]);
      if (has_two) {
        body(cursors[1], packs[1]);
      }
    }
  }

  /// Merges the states of each channel, and calls `body(channel, state)` once for it.
  template <class State, int width, class Body>
  GPU_FUNCTION void conclude(State (&states)[width], Body body) const {
    if (!are_packed) {
      State total[1] = {};
#pragma unroll
      for (const State& state : states) {
        total[0] = total[0] + state;
      }
      if (columns.merge(total, State{}, Sum{})) {
        body(columns.item(), total[0]);
      }
    } else if (columns.merge(states, State{}, Sum{})) {
      const Cursor<n, width> cursor(walk, columns.item());
#pragma unroll
      for (int k = 0; k < width; ++k) {
        if (k < cursor.count()) {
          body(cursor.position(k), states[k]);
        }
      }
    }
  }
};

template <int n>
Channels<n> channels_of(const TenonCall& call, const TenonTensor* const (&tensors)[n], int width,
                        size_t state_bytes) {
  Layout layout(tensors, n, 1U << 1);
  Layout::Dim channel{tensors[0]->dl.shape[1], {}};
  for (int i = 0; i < n; ++i) {
    channel.strides[i] = channel.size > 1 ? tensors[i]->dl.strides[1] : 0;
  }
  const bool are_packed =
      channel.size > 1 && (layout.count() == 1 ||
                           std::llabs(channel.strides[0]) < std::llabs(layout.dims[0].strides[0]));
  layout.insert(are_packed ? 0 : layout.rank, channel);
  const Walk<n> walk(tensors, width, layout, {});
  const int64_t items = are_packed ? ceil_div(channel.size, width) : channel.size;
  const int64_t rows = walk.packing.items / items;
  return {walk, Columns(call, items, rows, are_packed, width * state_bytes), are_packed,
          are_packed ? 1 : rows, are_packed ? items : 1};
}

/// Welford's, merged as in Chan, Golub and LeVeque, "Algorithms for computing the sample variance".
template <class W>
struct Moments {
  W count;
  W mean;
  W squares;  ///< of the deviations

  GPU_FUNCTION void take(W value) {
    count += 1;
    const W deviation = value - mean;
    mean += deviation * fast_reciprocal(count);
    squares += deviation * (value - mean);
  }

  GPU_FUNCTION Moments operator+(Moments other) const {
    const W total = count + other.count;
    const W step = (other.mean - mean) * (count == 0 ? 1 : fast_divide(other.count, total));
    return {total, mean + step, squares + other.squares + (other.mean - mean) * count * step};
  }
};

template <class W>
struct Parameters {
  Vector<W> weight;
  Vector<W> mean;
  Vector<W> variance;
  W eps;

  GPU_FUNCTION W rstd(int64_t channel) const { return reciprocal_root(variance[channel] + eps); }

  GPU_FUNCTION W scale(int64_t channel) const {
    return rstd(channel) * (weight.first != nullptr ? weight[channel] : 1);
  }
};

template <class T>
__global__ void __launch_bounds__(kBlock)
    statistics_kernel(const Channels<1> channels, const Parameters<Wide<T>> parameters) {
  Moments<Wide<T>> moments[kWidth<T>] = {};
  channels.for_each_pack<T, 1>([&](const auto& cursor, const auto& packs) {
#pragma unroll
    for (int k = 0; k < kWidth<T>; ++k) {
      if (k < cursor.count()) {
        moments[k].take(widen(packs[0].get(k)));
      }
    }
  });
  channels.conclude(moments, [&](int64_t channel, const auto& all) {
    parameters.mean[channel] = all.mean;
    parameters.variance[channel] = all.squares / all.count;
  });
}

template <class T>
__global__ void __launch_bounds__(kBlock)
    normalize_kernel(const Channels<2> channels, const Parameters<Wide<T>> parameters,
                     const Vector<Wide<T>> bias) {
  using W = Wide<T>;
  int64_t own[kWidth<T>];
  channels.find(own);
  W means[kWidth<T>];
  W scales[kWidth<T>];
  W biases[kWidth<T>];
#pragma unroll
  for (int k = 0; k < kWidth<T>; ++k) {
    means[k] = parameters.mean[own[k]];
    scales[k] = parameters.scale(own[k]);
    biases[k] = bias.first != nullptr ? bias[own[k]] : -W{0};
  }
  channels.for_each_pack<T, 1>([&](const auto& cursor, const auto& packs) {
    W values[kWidth<T>];
#pragma unroll
    for (int k = 0; k < kWidth<T>; ++k) {
      values[k] = (widen(packs[0].get(k)) - means[k]) * scales[k] + biases[k];
    }
    cursor.template store_as<T>(1, values);
  });
}

void batch_norm(const TenonCall& call) {
  const bool trains = call.op == TENON_OP_BATCH_NORM;
  const TenonTensor* const* statistics = trains ? call.outputs + 1 : call.inputs + 3;
  dispatch<kFloats>(call.dtype, [&]<class T>(T) {
    using W = Wide<T>;
    const Parameters<W> parameters{call.inputs[1], statistics[0], statistics[1],
                                   static_cast<W>(call.attrs[0].as.f)};
    if (trains) {
      const auto channels = channels_of(call, {call.inputs[0]}, kWidth<T>, sizeof(Moments<W>));
      launch(call, statistics_kernel<T>, channels.columns.grid(), channels, parameters);
    }
    const auto channels = channels_of(call, {call.inputs[0], call.outputs[0]}, kWidth<T>, 0);
    launch(call, normalize_kernel<T>, channels.columns.grid(), channels, parameters,
           call.inputs[2]);
  });
}

template <class W>
struct Gradients {
  Vector<W> weight;
  Vector<W> bias;
};

template <class T>
__global__ void __launch_bounds__(kBlock)
    parameter_gradients_kernel(const Channels<2> channels, const Parameters<Wide<T>> parameters,
                               const Gradients<Wide<T>> gradients) {
  using W = Wide<T>;
  int64_t own[kWidth<T>];
  channels.find(own);
  W means[kWidth<T>];
#pragma unroll
  for (int k = 0; k < kWidth<T>; ++k) {
    means[k] = parameters.mean[own[k]];
  }
  Pair<W> sums[kWidth<T>] = {};
  channels.for_each_pack<T, 2>([&](const auto& cursor, const auto& packs) {
#pragma unroll
    for (int k = 0; k < kWidth<T>; ++k) {
      if (k < cursor.count()) {
        const W grad = widen(packs[1].get(k));
        sums[k].first += grad * (widen(packs[0].get(k)) - means[k]);
        sums[k].second += grad;
      }
    }
  });
  channels.conclude(sums, [&](int64_t channel, const Pair<W>& all) {
    gradients.weight[channel] = all.first * parameters.rstd(channel);
    gradients.bias[channel] = all.second;
  });
}

/// `share` is 1 over the elements of a channel.
template <class T>
__global__ void __launch_bounds__(kBlock)
    input_gradient_kernel(const Channels<3> channels, const Parameters<Wide<T>> parameters,
                          const Gradients<Wide<T>> gradients, Wide<T> share) {
  using W = Wide<T>;
  int64_t own[kWidth<T>];
  channels.find(own);
  W means[kWidth<T>];
  W scales[kWidth<T>];
  W levels[kWidth<T>];
  W slopes[kWidth<T>];
#pragma unroll
  for (int k = 0; k < kWidth<T>; ++k) {
    means[k] = parameters.mean[own[k]];
    scales[k] = parameters.scale(own[k]);
    levels[k] = gradients.bias[own[k]] * share;
    slopes[k] = gradients.weight[own[k]] * share * parameters.rstd(own[k]);
  }
  channels.for_each_pack<T, 2>([&](const auto& cursor, const auto& packs) {
    W values[kWidth<T>];
#pragma unroll
    for (int k = 0; k < kWidth<T>; ++k) {
      const W centred = widen(packs[0].get(k)) - means[k];
      values[k] = scales[k] * (widen(packs[1].get(k)) - levels[k] - centred * slopes[k]);
    }
    cursor.template store_as<T>(2, values);
  });
}

void batch_norm_backward(const TenonCall& call) {
  const TenonTensor* grad = call.inputs[0];
  const TenonTensor* x = call.inputs[1];
  const double share = static_cast<double>(x->dl.shape[1]) / static_cast<double>(tenon_numel(x));
  dispatch<kFloats>(call.dtype, [&]<class T>(T) {
    using W = Wide<T>;
    const Parameters<W> parameters{call.inputs[2], call.inputs[3], call.inputs[4],
                                   static_cast<W>(call.attrs[0].as.f)};
    const Gradients<W> gradients{call.outputs[1], call.outputs[2]};
    const auto summed = channels_of(call, {x, grad}, kWidth<T>, sizeof(Pair<W>));
    launch(call, parameter_gradients_kernel<T>, summed.columns.grid(), summed, parameters,
           gradients);
    const auto mapped = channels_of(call, {x, grad, call.outputs[0]}, kWidth<T>, 0);
    launch(call, input_gradient_kernel<T>, mapped.columns.grid(), mapped, parameters, gradients,
           static_cast<W>(share));
  });
}

const Registration entries = {
    strided<batch_norm>(TENON_OP_BATCH_NORM, kFloats),
    strided<batch_norm>(TENON_OP_BATCH_NORM_INFERENCE, kFloats),
    strided<batch_norm_backward>(TENON_OP_BATCH_NORM_BACKWARD, kFloats),
};

}  // namespace
}  // namespace tenon::gpu
