#include <cmath>
#include <tenon/functions.hpp>
#include <tenon/nn/init.hpp>
#include <tenon/nn/recurrent.hpp>

#include "nn/recurrence.hpp"
#include "runtime/fail.hpp"

namespace tenon::detail {
namespace {

void check_options(const nn::RNNOptions& options, Recurrence kind) {
  if (options.input_size() < 1 || options.hidden_size() < 1 || options.num_layers() < 1) {
    fail<ValueError>(
        "RNN: input_size, hidden_size and num_layers are {}, {} and {}; expected 1 or more",
        options.input_size(), options.hidden_size(), options.num_layers());
  }
  if (!(options.dropout() >= 0 && options.dropout() <= 1)) {
    fail<ValueError>("RNN: dropout is {}; expected 0 to 1", options.dropout());
  }
  if (options.nonlinearity() != "tanh" && options.nonlinearity() != "relu") {
    fail<ValueError>(R"(RNN: the nonlinearity is "{}"; expected "tanh" or "relu")",
                     options.nonlinearity());
  }
  if (options.proj_size() < 0 ||
      options.proj_size() >= (kind == Recurrence::lstm ? options.hidden_size() : 1)) {
    fail<ValueError>("RNN: proj_size is {}; expected 0, or for an LSTM less than hidden_size",
                     options.proj_size());
  }
}

}  // namespace

RecurrentBase::RecurrentBase(Recurrence kind, bool is_cell, nn::RNNOptions given)
    : options(std::move(given)),
      kind_(kind == Recurrence::tanh && options.nonlinearity() == "relu" ? Recurrence::relu
                                                                         : kind) {
  check_options(options, kind);
  const int64_t hidden = options.hidden_size();
  const int64_t gates = hidden * (kind == Recurrence::lstm ? 4 : (kind == Recurrence::gru ? 3 : 1));
  const bool projects = !is_cell && options.proj_size() > 0;
  const int64_t width = projects ? options.proj_size() : hidden;
  const int64_t directions = !is_cell && options.bidirectional() ? 2 : 1;
  const double bound = 1 / std::sqrt(static_cast<double>(hidden));
  for (int64_t i = 0; i < (is_cell ? 1 : options.num_layers() * directions); ++i) {
    const std::string suffix =
        is_cell ? "" : fmt::format("_l{}{}", i / directions, i % directions == 1 ? "_reverse" : "");
    const auto parameter = [&](const char* name, IntArrayRef shape, bool wanted = true) {
      return wanted ? register_parameter(name + suffix,
                                         nn::init::uniform_(empty(shape), -bound, bound))
                    : Tensor();
    };
    const int64_t features = i < directions ? options.input_size() : width * directions;
    weights_.push_back({parameter("weight_ih", {gates, features}),
                        parameter("weight_hh", {gates, width}),
                        parameter("bias_ih", {gates}, options.bias()),
                        parameter("bias_hh", {gates}, options.bias()),
                        parameter("weight_hr", {width, hidden}, projects)});
  }
}

RecurrentState RecurrentBase::step(const Tensor& input, const RecurrentState& state) const {
  return recurrent_step(kind_, input, state, weights_.at(0));
}

std::tuple<Tensor, RecurrentState> RecurrentBase::run(const Tensor& input,
                                                      const RecurrentState& state) const {
  return recurrent_layers(input, state, weights_,
                          {kind_, options.bidirectional(), options.batch_first(),
                           is_training() ? options.dropout() : 0});
}

}  // namespace tenon::detail
