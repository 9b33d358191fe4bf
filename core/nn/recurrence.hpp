// The mathematics of the recurrent layers, which the C++ and Python classes share.
#pragma once

#include <tenon/nn/recurrent.hpp>

namespace tenon::detail {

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

}  // namespace tenon::detail
