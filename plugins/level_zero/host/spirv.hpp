// The modules that the build compiles from kernels/ and embeds.
#pragma once

#include <cstdint>
#include <span>

namespace tenon::level_zero {

/// Each module holds one kernel, so a driver compiles only what a program uses.
using Spirv = std::span<const uint32_t>;

/// A kernel has either the one module that treats elements as bits, or some of the others.
struct Kernel {
  const char* name;
  Spirv in_bits;
  Spirv in_integer;
  Spirv in_float;
  Spirv in_double;
};

namespace spirv {
extern const Kernel move, generate, gather, argmax, sort_runs, merge_runs, cast, functions,
    arithmetic, reduce, scan, scatter, tiled_product, narrow_product;
}  // namespace spirv

}  // namespace tenon::level_zero
