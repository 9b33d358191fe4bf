// What no dispatcher could save: the plugin's own call, and the start of a process.
#pragma once

#include "overhead/workloads.hpp"

namespace bench {

/// The row "add" straight through the plugin's table, with a result from a free list.
Workload bare_add();

/// Seconds from starting first_op.cpp's program to its exit, the median of `rounds`.
double first_op_seconds(int rounds);

}  // namespace bench
