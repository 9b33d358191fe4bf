#pragma once

#include <tenon/extensions/graph.h>

#include <span>
#include <vector>

#include "queue.hpp"

struct TenonDevice {
  /// The significant bits that matmul and convolution keep of a float32 factor.
  const int factor_digits;
  std::atomic<uint64_t> used_bytes = 0;
  /// Where a kernel holds its operands while it works. Only the queue's thread uses it.
  std::vector<std::byte> local_memory;
  tenon::npu::Queue queue;
};

namespace tenon::npu {

inline constexpr TenonDTypes kDTypes = TENON_DTYPES_ALL & ~TENON_DTYPE(TENON_FLOAT64);

/// See counters.h.
inline std::atomic<uint64_t> plans_prepared = 0;
inline std::atomic<uint64_t> format_conversions = 0;
inline std::atomic<uint64_t> launches = 0;
inline std::atomic<uint64_t> executables_compiled = 0;
inline std::atomic<uint64_t> executables_released = 0;
inline std::atomic<uint64_t> ops_fused = 0;
inline std::atomic<uint64_t> intermediate_bytes = 0;

std::span<const TenonKernel> kernels();
extern const TenonGraphTable kGraphTable;

}  // namespace tenon::npu
