#include "nn/recurrence.hpp"

#include <algorithm>
#include <functional>
#include <tenon/autocast.hpp>
#include <tenon/functions.hpp>
#include <tenon/operators.hpp>

#include "runtime/fail.hpp"

namespace tenon::detail {
namespace {

std::string_view name_of(Recurrence kind) {
  return kind == Recurrence::lstm ? "LSTM" : (kind == Recurrence::gru ? "GRU" : "RNN");
}

/// Applies `change` to each state that there is.
template <class Change>
RecurrentState each_of(const RecurrentState& state, const Change& change) {
  const auto& [h, c] = state;
  return {change(h), c.defined() ? change(c) : Tensor()};
}

/// The states joined along dimension 0.
RecurrentState joined(std::span<const RecurrentState> states) {
  std::vector<Tensor> hidden;
  std::vector<Tensor> cells;
  for (const auto& [h, c] : states) {
    hidden.push_back(h);
    cells.push_back(c);
  }
  return {cat(hidden), cells[0].defined() ? cat(cells) : Tensor()};
}

/// The given states, which must have `leading` sizes before their features, or else zeros.
RecurrentState starting_state(Recurrence kind, const Tensor& input, const RecurrentState& given,
                              const RecurrentWeights& weights, IntArrayRef leading) {
  if (input.size(-1) != weights.weight_ih.size(1)) {
    fail("{}: expected an input of {} features, not the shape {}", name_of(kind),
         weights.weight_ih.size(1), input.sizes());
  }
  const auto settled = [&](std::string_view what, const Tensor& state, int64_t features) {
    std::vector<int64_t> shape(leading.begin(), leading.end());
    shape.push_back(features);
    if (state.defined() && state.sizes() != shape) {
      fail("{}: for an input of the shape {}, the {} state must have the shape {}, not {}",
           name_of(kind), input.sizes(), what, IntArrayRef(shape), state.sizes());
    }
    const Tensor start = state.defined() ? state : zeros(shape, input.options());
    // Cells are of the autocast class "lower", states included.
    const std::optional<DType> lower = autocast_dtype();
    return lower && start.dtype() != kFloat64 ? start.to(*lower) : start;
  };
  const Tensor& square = weights.weight_hh;
  return {settled("hidden", std::get<0>(given), square.size(1)),
          kind == Recurrence::lstm ? settled("cell", std::get<1>(given), square.size(0) / 4)
                                   : Tensor()};
}

/// The next state, from the input's share of the gates.
RecurrentState advanced(Recurrence kind, const Tensor& from_input, const RecurrentState& state,
                        const RecurrentWeights& weights) {
  const auto& [h, c] = state;
  const Tensor from_state = linear(h, weights.weight_hh, weights.bias_hh);
  if (kind == Recurrence::gru) {
    const std::vector<Tensor> x = from_input.chunk(3, -1);
    const std::vector<Tensor> s = from_state.chunk(3, -1);
    const Tensor fresh = tanh(x[2] + sigmoid(x[0] + s[0]) * s[2]);
    return {fresh + sigmoid(x[1] + s[1]) * (h - fresh), Tensor()};
  }
  const Tensor total = from_input + from_state;
  if (kind != Recurrence::lstm) {
    return {kind == Recurrence::tanh ? tanh(total) : relu(total), Tensor()};
  }
  // Input, forget, candidate and output.
  const std::vector<Tensor> gates = total.chunk(4, -1);
  const Tensor cell = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
  const Tensor hidden = sigmoid(gates[3]) * tanh(cell);
  return {weights.weight_hr.defined() ? linear(hidden, weights.weight_hr) : hidden, cell};
}

/// One layer in one direction over packed rows. Returns its rows, and moves `state` to the end.
Tensor swept(Recurrence kind, const Tensor& rows, IntArrayRef batch_sizes, bool backwards,
             const RecurrentWeights& weights, RecurrentState& state) {
  // The input's share of all steps is one large product.
  const std::vector<Tensor> shares =
      linear(rows, weights.weight_ih, weights.bias_ih).split_with_sizes(batch_sizes);
  std::vector<Tensor> outputs(shares.size());
  for (size_t i = 0; i < shares.size(); ++i) {
    const size_t t = backwards ? shares.size() - 1 - i : i;
    const int64_t running = batch_sizes[t];
    const int64_t resting = batch_sizes[0] - running;
    const auto some = [&](int64_t start, int64_t count) {
      return each_of(state, [=](const Tensor& x) { return x.narrow(0, start, count); });
    };
    const RecurrentState next =
        advanced(kind, shares[t], resting == 0 ? state : some(0, running), weights);
    outputs[t] = std::get<0>(next);
    state = resting == 0 ? next : joined(std::array{next, some(running, resting)});
  }
  return cat(outputs);
}

/// recurrent_layers over packed rows, from states that were checked.
std::tuple<Tensor, RecurrentState> stacked(Tensor rows, IntArrayRef batch_sizes,
                                           const RecurrentState& start,
                                           std::span<const RecurrentWeights> weights,
                                           const RecurrentSettings& settings) {
  const size_t directions = settings.bidirectional ? 2 : 1;
  std::vector<RecurrentState> ends;
  for (size_t first = 0; first < weights.size(); first += directions) {
    const Tensor input = dropout(rows, settings.dropout, first > 0);
    std::vector<Tensor> outputs;
    for (size_t i = first; i < first + directions; ++i) {
      RecurrentState state =
          each_of(start, [i](const Tensor& x) { return x[static_cast<int64_t>(i)]; });
      outputs.push_back(swept(settings.kind, input, batch_sizes, i > first, weights[i], state));
      ends.push_back(each_of(state, [](const Tensor& x) { return x.unsqueeze(0); }));
    }
    rows = directions == 1 ? outputs[0] : cat(outputs, 1);
  }
  return {rows, joined(ends)};
}

}  // namespace

RecurrentState recurrent_step(Recurrence kind, const Tensor& input, const RecurrentState& state,
                              const RecurrentWeights& weights) {
  if (input.dim() != 1 && input.dim() != 2) {
    fail<ValueError>("{}Cell: expected an input of 1 or 2 dimensions, not the shape {}",
                     name_of(kind), input.sizes());
  }
  const RecurrentState start =
      starting_state(kind, input, state, weights, input.sizes().slice(0, input.dim() - 1));
  return advanced(kind, linear(input, weights.weight_ih, weights.bias_ih), start, weights);
}

std::tuple<Tensor, RecurrentState> recurrent_layers(const Tensor& input,
                                                    const RecurrentState& state,
                                                    std::span<const RecurrentWeights> weights,
                                                    const RecurrentSettings& settings,
                                                    IntArrayRef batch_sizes) {
  const std::string_view name = name_of(settings.kind);
  const int64_t count = std::ssize(weights);
  if (count == 0 || (settings.bidirectional && count % 2 != 0)) {
    fail<ValueError>("{}: {} sets of weights are not one for each layer and direction", name,
                     count);
  }
  const auto start_for = [&](IntArrayRef leading) {
    return starting_state(settings.kind, input, state, weights[0], leading);
  };
  if (!batch_sizes.empty()) {
    if (input.dim() != 2 || !std::ranges::is_sorted(batch_sizes, std::greater())) {
      fail("{}: a packed input needs 2 dimensions and batch sizes that only shrink, not {} and {}",
           name, input.sizes(), batch_sizes);
    }
    return stacked(input, batch_sizes, start_for({count, batch_sizes[0]}), weights, settings);
  }

  const bool batched = input.dim() == 3;
  if (!batched && input.dim() != 2) {
    fail<ValueError>("{}: expected an input of 2 or 3 dimensions, not the shape {}", name,
                     input.sizes());
  }
  const bool transposed = batched && settings.batch_first;
  const Tensor steps = !batched ? input.unsqueeze(1) : (transposed ? input.transpose(0, 1) : input);
  const int64_t length = steps.size(0);
  const int64_t batch = steps.size(1);
  if (length == 0) {
    fail("{}: the input of the shape {} has no steps", name, input.sizes());
  }
  const RecurrentState start =
      batched ? start_for({count, batch})
              : each_of(start_for({count}), [](const Tensor& x) { return x.unsqueeze(1); });
  const auto [rows, end] =
      stacked(steps.flatten(0, 1), std::vector<int64_t>(length, batch), start, weights, settings);
  if (!batched) {
    return {rows, each_of(end, [](const Tensor& x) { return x.squeeze(1); })};
  }
  const Tensor output = rows.unflatten(0, {length, batch});
  return {transposed ? output.transpose(0, 1) : output, end};
}

}  // namespace tenon::detail
