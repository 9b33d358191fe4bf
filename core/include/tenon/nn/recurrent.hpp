// Recurrent layers and their cells.
#pragma once

#include <string>
#include <tenon/nn/module.hpp>
#include <tenon/nn/options.hpp>

namespace tenon::nn {

enum class Recurrence : uint8_t { tanh, relu, lstm, gru };

/// Those of one layer in one direction. The biases and the projection may be undefined.
struct RecurrentWeights {
  Tensor weight_ih, weight_hh, bias_ih, bias_hh, weight_hr;
};

/// The hidden state and, for an LSTM, the cell's. One that is undefined starts at zero.
using RecurrentState = std::tuple<Tensor, Tensor>;

struct RecurrentSettings {
  Recurrence kind = Recurrence::tanh;
  bool bidirectional = false;
  bool batch_first = false;
  /// Of the output of each layer but the last.
  double dropout = 0;
};

/// One step. The input and the states are [batch, features], or have no batch.
RecurrentState recurrent_step(Recurrence kind, const Tensor& input, const RecurrentState& state,
                              const RecurrentWeights& weights);

/// The last layer's output at each step, and the final states [layers * directions, batch,
/// features]. `weights` go by layer, and then by direction. The input is [length, batch, features],
/// or has no batch. With `batch_sizes` it is packed: the rows of one step after another, for a
/// batch that only shrinks.
std::tuple<Tensor, RecurrentState> recurrent_layers(const Tensor& input,
                                                    const RecurrentState& state,
                                                    std::span<const RecurrentWeights> weights,
                                                    const RecurrentSettings& settings,
                                                    IntArrayRef batch_sizes = {});

/// For the layers and the cells. A cell has only the sizes, `nonlinearity` and `bias`.
struct RNNOptions {
  RNNOptions(int64_t in, int64_t hidden) : input_size_(in), hidden_size_(hidden) {}
  TENON_ARG(int64_t, input_size);
  TENON_ARG(int64_t, hidden_size);
  TENON_ARG(int64_t, num_layers, 1);
  /// For RNN: "tanh" or "relu".
  TENON_ARG(std::string, nonlinearity, "tanh");
  TENON_ARG(bool, bias, true);
  TENON_ARG(bool, batch_first, false);
  TENON_ARG(double, dropout, 0);
  TENON_ARG(bool, bidirectional, false);
  /// For LSTM: the size that the hidden state is projected to, or 0.
  TENON_ARG(int64_t, proj_size, 0);
};
using LSTMOptions = RNNOptions;
using GRUOptions = RNNOptions;
using RNNCellOptions = RNNOptions;
using LSTMCellOptions = RNNOptions;
using GRUCellOptions = RNNOptions;

class RecurrentBase : public Module {
 public:
  RNNOptions options;
  std::vector<RecurrentWeights> weights;

 protected:
  /// For Recurrence::tanh, the options choose the nonlinearity.
  RecurrentBase(Recurrence kind, bool is_cell, RNNOptions given);
  RecurrentState step(const Tensor& input, const RecurrentState& state) const;
  std::tuple<Tensor, RecurrentState> run(const Tensor& input, const RecurrentState& state) const;

 private:
  Recurrence kind_;
};

/// An LSTM's state is a pair, and any other's a tensor. A cell returns the next state, and a layer
/// its outputs and its final state.
template <Recurrence kKind, bool kIsCell>
struct RecurrentImpl : RecurrentBase {
  using State = std::conditional_t<kKind == Recurrence::lstm, RecurrentState, Tensor>;

  RecurrentImpl(int64_t input_size, int64_t hidden_size)
      : RecurrentImpl(RNNOptions(input_size, hidden_size)) {}
  explicit RecurrentImpl(RNNOptions given) : RecurrentBase(kKind, kIsCell, std::move(given)) {}

  auto forward(const Tensor& input, const State& hx = {}) {
    if constexpr (kIsCell) {
      return own(step(input, paired(hx)));
    } else {
      const auto [output, last] = run(input, paired(hx));
      return std::tuple(output, own(last));
    }
  }

 private:
  static RecurrentState paired(const RecurrentState& state) { return state; }
  static RecurrentState paired(const Tensor& hidden) { return {hidden, Tensor()}; }
  static State own(const RecurrentState& state) {
    if constexpr (kKind == Recurrence::lstm) {
      return state;
    } else {
      return std::get<0>(state);
    }
  }
};
using RNN = ModuleHolder<RecurrentImpl<Recurrence::tanh, false>>;
using LSTM = ModuleHolder<RecurrentImpl<Recurrence::lstm, false>>;
using GRU = ModuleHolder<RecurrentImpl<Recurrence::gru, false>>;
using RNNCell = ModuleHolder<RecurrentImpl<Recurrence::tanh, true>>;
using LSTMCell = ModuleHolder<RecurrentImpl<Recurrence::lstm, true>>;
using GRUCell = ModuleHolder<RecurrentImpl<Recurrence::gru, true>>;

}  // namespace tenon::nn
