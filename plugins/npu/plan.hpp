// A kernel is "compiled" for each shape, and then runs from its plan: it loads whole buffers into
// local memory, computes there, and stores the results as tiles.
#pragma once

#include <functional>

#include "simulation/compute.hpp"

namespace tenon::npu {

using simulation::Failure;
using simulation::Launch;
using simulation::Line;
using simulation::View;

/// Where the chip departs from IEEE 754 in an op.
enum class Numerics : uint8_t {
  exact,         ///< it moves, compares or counts
  flushed,       ///< subnormal operands and results are zero, but for float16's
  approximate,   ///< flushed, and a float32 result has 18 significant bits
  product,       ///< flushed, and the float32 factors have the device's `factor_digits`
  quick_product  ///< the same, with 11 at most
};

inline constexpr int kApproximateDigits = 18;

/// All that follows from a call's shapes and integer attributes (KERNEL-8).
struct Plan {
  /// Row-major operands, whose offsets are their places in local memory.
  Launch launch;
  uint64_t local_bytes = 0;
  uint64_t workspace_bytes = 0;
  Numerics numerics = Numerics::exact;
  std::function<void(const Launch&)> compute;
};

/// What a kernel's `user_data` points at.
struct Operation {
  simulation::Compute compute = nullptr;
  Numerics numerics = Numerics::exact;
  /// For an op that has more to work out. It may replace `compute`, ask for a workspace, or
  /// decline.
  void (*compile)(const TenonCall& call, Plan& plan) = nullptr;
};

void prepare(const TenonCall* call, void** plan);
void run(const TenonCall* call);
void release_plan(TenonDevice* device, void* plan);

// The steps of `run`, which an executable takes too.

inline bool is_scalar(const TenonTensor& tensor) {
  return (tensor.flags & TENON_TENSOR_SCALAR) != 0;
}
/// Throws for an int64 that does not fit.
int64_t scalar_bytes(const TenonTensor& scalar);
/// At least so much. Only for the queue's thread, as are the functions below.
std::byte* local_memory(TenonDevice& device, uint64_t bytes);
/// The plan's launch, with its operands from `memory` on.
Launch staged(const Plan& plan, std::byte* memory);
/// Of a line in local memory.
inline std::byte* address(const Line& line) {
  return static_cast<std::byte*>(line.buffer) + line.offset * sdk::element_size(line.dtype);
}
/// From staged inputs, which it may change, to staged outputs.
void compute(const TenonDevice& device, const Plan& plan, const Launch& launch);
/// Flushes subnormals, and rounds float32 to `digits` significant bits.
void degrade(const Line& line, int digits);

// The fused ops.
void compile_convolution(const TenonCall& call, Plan& plan);
void softmax(const Launch& launch);
void softmax_backward(const Launch& launch);
void layer_norm(const Launch& launch);
void layer_norm_backward(const Launch& launch);

}  // namespace tenon::npu
