// An op of sim's own, and its backward op. Their entries are in the kernel table, like any other.
#pragma once

#include <tenon/extensions/vendor_ops.h>

#include "simulation/compute.hpp"

namespace tenon::sim {

inline constexpr uint32_t kSwiglu = TENON_FIRST_VENDOR_OP;
inline constexpr uint32_t kSwigluBackward = TENON_FIRST_VENDOR_OP + 1;

extern const TenonVendorOpTable vendor_op_table;

/// For contiguous operands.
void swiglu(const simulation::Launch& launch);
void swiglu_backward(const simulation::Launch& launch);

}  // namespace tenon::sim
