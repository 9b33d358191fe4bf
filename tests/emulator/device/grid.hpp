// Runs a kernel's blocks, one after another.
#pragma once

#include <emulator/runtime.hpp>
#include <string>

namespace emulator {

/// Thrown inside the emulator, and turned into a status where a runtime call returns.
struct Fault {
  Error error;
  std::string what;
};

/// Throws a Fault if the kernel fails. `shared_limit` is for static and dynamic memory together.
/// The caller sees to it that no other kernel runs.
void run_grid(const Launch& launch, int warp_size, size_t shared_limit);

}  // namespace emulator
