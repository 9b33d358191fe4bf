// Single values in C, in the terms of the prelude.
#pragma once

#include <tenon/extensions/compile.h>

#include <array>
#include <string>
#include <string_view>

namespace tenon_cpu {

bool can_apply(uint32_t op, uint32_t dtype);

// The type that a value is computed in.
std::string_view value_type(uint32_t dtype);
// The type that it is loaded and stored as, and that of one element in memory.
std::string_view memory_type(uint32_t dtype);
std::string_view element_type(uint32_t dtype);

std::string from_memory(uint32_t dtype, const std::string& loaded);
std::string to_memory(uint32_t dtype, const std::string& value);

// Exactly, and whatever the locale.
std::string literal(double value);
std::string constant(uint32_t dtype, const TenonAttr& value);

// An APPLY step of `kernel`, given the names of its arguments.
std::string application(const TenonFusedKernel& kernel, const TenonStep& step,
                        const std::array<std::string, 3>& args);
// About how many instructions that takes.
int instructions_of(const TenonFusedKernel& kernel, const TenonStep& step);

// For a TENON_COMBINE_*. A narrow integer stays unwrapped until `wrapped`.
std::string identity_of(uint32_t combiner, uint32_t dtype);
std::string combination(uint32_t combiner, uint32_t dtype, const std::string& a,
                        const std::string& b);
std::string combination_of_lanes(uint32_t combiner, uint32_t dtype, const std::string& value);
std::string wrapped(uint32_t dtype, const std::string& value);

}  // namespace tenon_cpu
