#pragma once

#include <tenon/plugin.h>

namespace tenon_cpu {

// Buffers are addresses on the process's heap.
// Whether an output of so many bytes, written in contiguous runs, had best pass the caches by: it
// would not stay there, and each of its lines would be read first.
bool should_stream(int64_t bytes, int64_t run_bytes);

extern const TenonAllocatorTable allocator_table;

}  // namespace tenon_cpu
