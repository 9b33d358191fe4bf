// The cells that PyTorch's LSTM and GRU call on any accelerator. It has them only for CUDA.
#include "formulas/formulas.hpp"

namespace tenon::bridge {
namespace {

Tensor biased(T gates, T bias) { return bias.defined() ? gates + bias : gates; }

}  // namespace

Results lstm_cell(T input_gates, T hidden_gates, T cx, T input_bias, T hidden_bias) {
  const std::vector<Tensor> sums =
      tensor_split(biased(input_gates, input_bias) + biased(hidden_gates, hidden_bias), 4, 1);
  const Tensor input = sigmoid(sums[0]);
  const Tensor forget = sigmoid(sums[1]);
  const Tensor cell = tanh(sums[2]);
  const Tensor output = sigmoid(sums[3]);
  const Tensor cy = forget * cx + input * cell;
  return {output * tanh(cy), cy, cat({input, forget, cell, output}, 1)};
}

Results lstm_cell_backward(T grad_hy, T grad_cy, T cx, T cy, T gates, bool has_bias) {
  const std::vector<Tensor> gate = tensor_split(gates, 4, 1);
  const Tensor squashed = tanh(cy);
  const Tensor by_h = grad_hy.defined() ? grad_hy : zeros_like(cy);
  const Tensor by_c = biased(through_tanh(by_h * gate[3], squashed), grad_cy);
  const Tensor by_gates =
      cat({through_sigmoid(by_c * gate[2], gate[0]), through_sigmoid(by_c * cx, gate[1]),
           through_tanh(by_c * gate[0], gate[2]), through_sigmoid(by_h * squashed, gate[3])},
          1);
  return {by_gates, by_c * gate[1], has_bias ? sum(by_gates, 0) : Tensor()};
}

Results gru_cell(T input_gates, T hidden_gates, T hx, T input_bias, T hidden_bias) {
  const std::vector<Tensor> x = tensor_split(biased(input_gates, input_bias), 3, 1);
  const std::vector<Tensor> h = tensor_split(biased(hidden_gates, hidden_bias), 3, 1);
  const Tensor reset = sigmoid(x[0] + h[0]);
  const Tensor update = sigmoid(x[1] + h[1]);
  const Tensor fresh = tanh(x[2] + reset * h[2]);
  return {fresh + update * (hx - fresh), cat({reset, update, fresh, hx, h[2]}, 1)};
}

std::vector<Tensor> gru_cell_backward(T grad_hy, T saved, bool has_bias) {
  const std::vector<Tensor> parts = tensor_split(saved, 5, 1);
  const auto& [reset, update, fresh, hx, hidden] =
      std::tie(parts[0], parts[1], parts[2], parts[3], parts[4]);
  const Tensor by_update = through_sigmoid(grad_hy * (hx - fresh), update);
  const Tensor by_fresh = through_tanh(grad_hy * (1 - update), fresh);
  const Tensor by_reset = through_sigmoid(by_fresh * hidden, reset);
  const Tensor by_input = cat({by_reset, by_update, by_fresh}, 1);
  const Tensor by_hidden = cat({by_reset, by_update, by_fresh * reset}, 1);
  return {by_input, by_hidden, grad_hy * update, has_bias ? sum(by_input, 0) : Tensor(),
          has_bias ? sum(by_hidden, 0) : Tensor()};
}

}  // namespace tenon::bridge
