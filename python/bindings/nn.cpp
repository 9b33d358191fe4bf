// The mathematics that tenon.nn's classes share with <tenon/nn.hpp>.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <tenon/nn/init.hpp>

#include "bindings.hpp"
#include "nn/affine.hpp"
#include "nn/multi_head_attention.hpp"
#include "nn/recurrence.hpp"

namespace tenon::python {
namespace {

/// `weights` and `flags` are in the order of the structs' fields.
std::tuple<Tensor, Tensor> attend(const std::array<Tensor, 3>& inputs,
                                  const std::array<Tensor, 11>& weights,
                                  const std::array<Tensor, 2>& masks, int64_t num_heads,
                                  double dropout, const std::array<bool, 5>& flags) {
  const nb::gil_scoped_release release;
  return detail::multi_head_attention(
      inputs[0], inputs[1], inputs[2],
      std::apply([](const auto&... all) { return detail::AttentionWeights{all...}; }, weights),
      {num_heads, dropout, flags[0], flags[1], flags[2], flags[3], flags[4]}, masks[0], masks[1]);
}

detail::Recurrence recurrence_named(std::string_view mode) {
  constexpr std::array<std::string_view, 4> kModes = {"RNN_TANH", "RNN_RELU", "LSTM", "GRU"};
  const auto* const found = std::ranges::find(kModes, mode);
  if (found == kModes.end()) {
    throw nb::value_error("the mode must be RNN_TANH, RNN_RELU, LSTM or GRU");
  }
  return static_cast<detail::Recurrence>(found - kModes.begin());
}

/// In the order of the struct's fields.
using WeightList = std::array<Tensor, 5>;

detail::RecurrentWeights as_weights(const WeightList& list) {
  return {list[0], list[1], list[2], list[3], list[4]};
}

detail::RecurrentState step(std::string_view mode, const Tensor& input,
                            const detail::RecurrentState& state, const WeightList& weights) {
  const detail::Recurrence kind = recurrence_named(mode);
  const WithoutGil others_run(is_long_work(weights[1]));
  return detail::recurrent_step(kind, input, state, as_weights(weights));
}

std::tuple<Tensor, detail::RecurrentState> recur(std::string_view mode, const Tensor& input,
                                                 const detail::RecurrentState& state,
                                                 const std::vector<WeightList>& lists,
                                                 bool bidirectional, bool batch_first,
                                                 double dropout,
                                                 const std::vector<int64_t>& batch_sizes) {
  const detail::RecurrentSettings settings{recurrence_named(mode), bidirectional, batch_first,
                                           dropout};
  std::vector<detail::RecurrentWeights> weights(lists.size());
  std::ranges::transform(lists, weights.begin(), as_weights);
  const nb::gil_scoped_release release;
  return detail::recurrent_layers(input, state, weights, settings, batch_sizes);
}

const Bindings bindings([](nb::module_& m) {
  m.def("_recurrent_step", step);
  m.def("_recurrent_layers", recur);
  m.def("_multi_head_attention", attend);
  m.def("_init_gain", nn::init::calculate_gain, "nonlinearity"_a, "param"_a.none());
  m.def("_init_fans", nn::init::calculate_fan_in_and_fan_out);
  m.def("_init_affine", detail::reset_affine, "weight"_a, "bias"_a.none());
  m.def("_init_eye", nn::init::eye_);
  m.def("_init_dirac", nn::init::dirac_);
  m.def("_init_trunc_normal", nn::init::trunc_normal_);
  m.def("_init_xavier_uniform", nn::init::xavier_uniform_);
  m.def("_init_xavier_normal", nn::init::xavier_normal_);
  m.def("_init_kaiming_uniform", nn::init::kaiming_uniform_);
  m.def("_init_kaiming_normal", nn::init::kaiming_normal_);
  m.def("_init_orthogonal", nn::init::orthogonal_);
});

}  // namespace
}  // namespace tenon::python
