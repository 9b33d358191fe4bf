#pragma once

#include <tenon/plugin.h>

namespace tenon_cpu {

// Buffers are addresses on the process's heap.
extern const TenonAllocatorTable allocator_table;

}  // namespace tenon_cpu
