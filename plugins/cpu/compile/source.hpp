// Fused kernels as C.
#pragma once

#include <span>
#include <string>

#include "compile/nest.hpp"
#include "compile/routines.hpp"

namespace tenon_cpu {

// Runs the items from `begin` up to `end`. `scratch` is aligned to a cache line.
using KernelFunction = void (*)(void* const* operands, int64_t begin, int64_t end,
                                std::byte* scratch, const Routine* routines);

std::string function_name(size_t index);

// A file with a KernelFunction for each nest. They have the same number of lanes.
std::string source_of(std::span<const Nest> nests);

}  // namespace tenon_cpu
