// Recurrent layers and their cells.
#pragma once

#include <string>
#include <tenon/nn/module.hpp>
#include <tenon/nn/options.hpp>

namespace tenon::nn {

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

}  // namespace tenon::nn

namespace tenon::detail {

enum class Recurrence : uint8_t { tanh, relu, lstm, gru };

/// Those of one layer in one direction. The biases and the projection may be undefined.
struct RecurrentWeights {
  Tensor weight_ih, weight_hh, bias_ih, bias_hh, weight_hr;
};

/// The hidden state and, for an LSTM, the cell's. One that is undefined starts at zero.
using RecurrentState = std::tuple<Tensor, Tensor>;

class RecurrentBase : public nn::Module {
 public:
  nn::RNNOptions options;

 protected:
  /// For Recurrence::tanh, the options choose the nonlinearity.
  RecurrentBase(Recurrence kind, bool is_cell, nn::RNNOptions given);
  RecurrentState step(const Tensor& input, const RecurrentState& state) const;
  std::tuple<Tensor, RecurrentState> run(const Tensor& input, const RecurrentState& state) const;

 private:
  Recurrence kind_;
  std::vector<RecurrentWeights> weights_;
};

template <class State, Recurrence kKind, bool kIsCell>
struct RecurrentImpl : RecurrentBase {
  RecurrentImpl(int64_t input_size, int64_t hidden_size)
      : RecurrentImpl(nn::RNNOptions(input_size, hidden_size)) {}
  explicit RecurrentImpl(nn::RNNOptions given) : RecurrentBase(kKind, kIsCell, std::move(given)) {}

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

}  // namespace tenon::detail

namespace tenon::nn {

/// An LSTM's state is a pair, and any other's a tensor. A cell returns the next state, and a layer
/// its outputs and its final state.
using RNNImpl = detail::RecurrentImpl<Tensor, detail::Recurrence::tanh, false>;
using LSTMImpl = detail::RecurrentImpl<std::tuple<Tensor, Tensor>, detail::Recurrence::lstm, false>;
using GRUImpl = detail::RecurrentImpl<Tensor, detail::Recurrence::gru, false>;
using RNNCellImpl = detail::RecurrentImpl<Tensor, detail::Recurrence::tanh, true>;
using LSTMCellImpl =
    detail::RecurrentImpl<std::tuple<Tensor, Tensor>, detail::Recurrence::lstm, true>;
using GRUCellImpl = detail::RecurrentImpl<Tensor, detail::Recurrence::gru, true>;
TENON_MODULE(RNN);
TENON_MODULE(LSTM);
TENON_MODULE(GRU);
TENON_MODULE(RNNCell);
TENON_MODULE(LSTMCell);
TENON_MODULE(GRUCell);

}  // namespace tenon::nn
