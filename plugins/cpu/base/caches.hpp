#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace tenon_cpu {

// Whether an output of so many bytes, written in contiguous runs, had best pass the caches by: it
// would not stay there, and each of its lines would be read first.
inline bool should_stream(int64_t bytes, int64_t run_bytes) {
  // The inputs need their share of the last level of cache too.
  static const int64_t least_bytes = [] {
    const int64_t cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
    return std::clamp<int64_t>(cache > 0 ? cache : INT64_MAX, 8 << 20, 32 << 20) / 2;
  }();
  return run_bytes >= 2048 && bytes >= least_bytes;
}

}  // namespace tenon_cpu
