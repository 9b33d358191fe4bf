// Runs the threads of one block.
//
// A thread runs until it waits or ends, and a warp as far as it can before the next one starts. So
// a missing barrier shows as a wrong result, in one order of threads or in its reverse.
#pragma once

#include <emulator/threads.hpp>
#include <optional>
#include <string>

#include "device/grid.hpp"

namespace emulator {

/// `launch` lasts until its blocks have run.
void prepare_blocks(const Launch& launch);

/// Runs the block that `position` names.
std::optional<Fault> run_block();

/// From inside a kernel: makes run_block return `fault`.
[[noreturn]] void end_block(Fault fault);

inline Dim3 unflatten(uint64_t index, Dim3 size) {
  return Dim3(index % size.x, index / size.x % size.y, index / size.x / size.y);
}

inline std::string text(Site site) { return site.file + (":" + std::to_string(site.line)); }

}  // namespace emulator
