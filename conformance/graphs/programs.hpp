// Functions to compile. Each makes the same calls whenever it is given the same case.
#pragma once

#include "graphs/feed.hpp"

namespace tenon::conformance {

using Program = std::vector<Tensor> (*)(const Case& c, Feed& feed);

/// Random. Every value is a whole number of at most 256, which any order of work gives exactly in
/// any dtype. It also changes some of its inputs.
std::vector<Tensor> exact_program(const Case& c, Feed& feed);
/// Random. Its values stay near 1, and none lies near a kink unless it is exact.
std::vector<Tensor> smooth_program(const Case& c, Feed& feed);

// Small models, which are as smooth.
std::vector<Tensor> mlp_program(const Case& c, Feed& feed);
std::vector<Tensor> cnn_program(const Case& c, Feed& feed);
std::vector<Tensor> transformer_program(const Case& c, Feed& feed);

}  // namespace tenon::conformance
