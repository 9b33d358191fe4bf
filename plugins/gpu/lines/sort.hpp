#pragma once

#include <tenon/plugin.h>

namespace tenon::gpu {

enum class Order : uint8_t {
  ascending,
  descending,
  /// For int64 values that ought to be in [0, 2^32): quicker, and misplaces any that are not.
  by_low_word,
};

/// Queues the sort op on the call's stream.
void sort_lines(const TenonCall& call, const TenonTensor* x, const TenonTensor* values,
                const TenonTensor* indices, int dim, Order order);

}  // namespace tenon::gpu
