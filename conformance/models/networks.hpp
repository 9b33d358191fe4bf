#pragma once

#include <memory>
#include <span>
#include <tenon/optim.hpp>

#include "models/trace.hpp"

namespace tenon::conformance {

struct Network {
  std::string_view name;
  /// Runs one batch, showing each layer's result, and gives the loss.
  Tensor (*loss)(Trace& trace);
  std::unique_ptr<optim::Optimizer> (*optimizer)(std::vector<Tensor> parameters);
};

std::span<const Network> networks();

}  // namespace tenon::conformance
