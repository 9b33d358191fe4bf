// Ops that exist only to give cases to what a sample cannot describe: functions of sparse, complex
// or quantized tensors, factories, random draws, and results whose signs are free. Each takes plain
// tensors and gives results that are settled. One that stands for a function has its name.
#pragma once

#include <span>
#include <vector>

#include "dispatch/op.hpp"

namespace tenon::conformance {

/// Which cases an exercise has. Each has those before it.
enum class Variety : uint8_t {
  samples,
  operands,   ///< in every layout, and with other values
  gradients,  ///< of its first result
  all,        ///< as any composite
};

struct Exercise {
  detail::Op op;
  Variety variety = Variety::all;
  /// The optional ops that it calls. A backend without their kernels has no cases of it.
  std::vector<uint32_t> needs;
  /// Nor has a device that declares one of these TENON_NUMERICS_*.
  uint32_t unsettled_by = 0;
};

inline constexpr TenonDTypes kFloat32And64 =
    TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64);

/// Null for any other op.
const Exercise* exercise_of(const detail::Op& op);

Variety variety_of(const detail::Op& op);

std::span<const Exercise> complex_exercises();
std::span<const Exercise> factory_exercises();
std::span<const Exercise> linalg_exercises();
std::span<const Exercise> quantized_exercises();
std::span<const Exercise> sparse_exercises();

}  // namespace tenon::conformance
