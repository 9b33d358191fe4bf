// A subgraph as one command: its steps' plans are prepared ahead, and the values between them never
// leave local memory.
#pragma once

#include <tenon/extensions/graph.h>

#include <memory>
#include <span>
#include <vector>

#include "plan.hpp"
#include "tiles.hpp"

namespace tenon::npu {

/// What the chip can apply to a result that is still in local memory.
bool is_activation(uint32_t op, uint32_t dtype);

/// One op, or a product with its bias and its activation.
struct Step {
  struct Operand {
    int32_t value = -1;
    /// Its offset and strides are within the value.
    View view;
    int64_t scalar = 0;
  };

  const char* name = nullptr;
  std::unique_ptr<Plan> plan;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// An op for the first output, or 0.
  uint32_t activation = 0;
};

class Executable {
 public:
  /// Places the values. Declines if local memory is too small.
  Executable(const TenonGraph& graph, std::vector<Step> steps);

  /// On the queue's thread. `buffers` are those of the inputs, and then of the outputs.
  void execute(TenonDevice& device, std::span<Buffer* const> buffers) const;

 private:
  /// Where a value is: in this object, in a buffer of the host's, or else in local memory.
  struct Home {
    std::vector<int64_t> constant;
    bool is_tiled = false;
    uint64_t local_offset = 0;
  };

  void place_intermediates(const TenonGraph& graph);

  std::vector<Step> steps_;
  std::vector<Home> homes_;
  /// Local memory has the intermediates, and after them one step's operands and workspace.
  uint64_t intermediate_bytes_ = 0;
  uint64_t local_bytes_ = 0;
};

}  // namespace tenon::npu
