// Cutting a captured graph into its forward and backward passes.
#pragma once

#include "compile/capture.hpp"

namespace tenon::detail {

struct Passes {
  /// Its outputs are the captured forward ones, and then the temporaries that it saves.
  Graph forward;
  /// Its inputs are those temporaries, the `saved_inputs`, and the gradients of the results.
  Graph backward;
  /// Among the forward graph's inputs.
  std::vector<size_t> saved_inputs;
};

/// Where a device fuses, backward computes elementwise values again if that saves memory traffic.
/// It reads no input or result that the eager pass would not, as the program may change those.
Passes partition(const Captured& captured);

}  // namespace tenon::detail
