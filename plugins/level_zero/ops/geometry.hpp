// Operands, as the kernels' arguments describe them.
#pragma once

#include <initializer_list>
#include <tenon/sdk/view.hpp>

#include "kernels/arguments.h"

namespace tenon::level_zero {

using sdk::View;

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

/// The least b with 2^b >= count.
uint32_t bits_for(int64_t count);

/// Of the first element.
void* address_of(const View& view);

/// The dtype that a kernel computes `dtype` in.
uint32_t compute_dtype(uint32_t dtype);

/// `view` with another size or stride at `dim`.
View resized(View view, int dim, int64_t size);
View restrided(View view, int dim, int64_t stride);

/// `shape`'s sizes at `address`, without gaps. `innermost` has stride 1, and the rest are in order.
View packed(void* address, uint32_t dtype, View shape, int innermost);

/// Goes over `lead`'s shape in the order of its memory, in as few dimensions as the operands allow.
Walk walk_of(const View& lead, std::initializer_list<const View*> operands);

/// The same over `lead`'s lines along `dim`.
Lines lines_of(const View& lead, int dim, std::initializer_list<const View*> operands);

}  // namespace tenon::level_zero
