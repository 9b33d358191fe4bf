// Runs the steps of a fused kernel on host memory: what a real device's compiled code does.
#pragma once

#include <tenon/extensions/compile.h>

#include <span>
#include <vector>

namespace tenon::sim {

/// A copy of a fused kernel, whose own pointers die when `compile` returns (ABI-5).
class Program {
 public:
  struct Step : TenonStep {
    std::vector<int64_t> own_strides;
    size_t end = 0;          ///< a LOOP's END
    int vector_depth = -1;   ///< of the VECTOR loop around it, if there is one
    int64_t kept_count = 0;  ///< if a RECALL names it, the length of its loop
  };

  explicit Program(const TenonFusedKernel& kernel);

  /// `operands` are the addresses of their first elements. Several threads may run it at once.
  void run(std::span<void* const> operands) const;

 private:
  std::vector<Step> steps_;
  std::vector<uint32_t> operand_dtypes_;
};

}  // namespace tenon::sim
