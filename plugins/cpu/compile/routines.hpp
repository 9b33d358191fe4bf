// The plugin's own vector functions, for generated code to call: those of float64, and those of
// float32 that the prelude does not write out.
#pragma once

#include <tenon/plugin.h>

namespace tenon_cpu {

// In truth it takes two whole registers and gives one. A unary op ignores the second.
using Routine = void (*)();

constexpr int routine_index(uint32_t op, uint32_t dtype) {
  return static_cast<int>(2 * op) + (dtype == TENON_FLOAT64 ? 1 : 0);
}

// For `isa`, by routine_index. The first is move_tile.
const Routine* routines();

}  // namespace tenon_cpu
