#pragma once

#include <span>
#include <tenon/distributed.hpp>

namespace tenon::detail {

std::string_view name_of(distributed::ReduceOp op);

/// Throws TypeError unless `op` is defined for the dtype.
void check_reduction(std::string_view caller, distributed::ReduceOp op, DType dtype);

/// Combines `count` elements of each source, in their order, and rounds once. `target` may be one
/// of them. It runs on this thread alone, as it shares the processors with a backward pass.
void reduce_elements(distributed::ReduceOp op, DType dtype, std::span<const char* const> sources,
                     char* target, int64_t count);

}  // namespace tenon::detail
