// From fused kernels to one source for NVRTC or hiprtc. It needs no header of a vendor's.
#pragma once

#include <tenon/extensions/compile.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tenon::gpu {

/// Its functions take the operands' addresses, and work with any number of blocks.
struct GeneratedKernel {
  struct Function {
    std::string name;
    /// More would have nothing to do.
    int64_t most_blocks;
  };

  unsigned threads;
  unsigned shared_bytes;
  Function general;
  /// For operands whose addresses are multiples of `alignments`.
  std::optional<Function> packed;
  std::vector<uint32_t> alignments;
};

struct GeneratedSource {
  std::string text;
  std::vector<GeneratedKernel> kernels;
};

GeneratedSource generate_source(std::span<const TenonFusedKernel* const> kernels);

}  // namespace tenon::gpu
