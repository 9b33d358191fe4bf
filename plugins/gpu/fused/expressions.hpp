// Single steps of a fused kernel, in the C++ that NVRTC and hiprtc share.
#pragma once

#include <tenon/plugin.h>

#include <optional>
#include <string>
#include <string_view>

namespace tenon::gpu {

/// What every generated source starts with. It includes no header.
std::string_view prelude();

/// As TenonCompileTable::supports.
int32_t has_expression(uint32_t op, uint32_t dtype);

/// A 16-bit float is its bits in both.
const char* value_type(uint32_t dtype);
const char* stored_type(uint32_t dtype);

std::string constant_expression(uint32_t dtype, const TenonAttr& value);
std::string cast_expression(uint32_t from, uint32_t to, const std::string& x);
/// `dtype` is the op's T, and the arguments are names.
std::string op_expression(uint32_t op, uint32_t dtype, const std::string& a, const std::string& b,
                          const std::string& c = {});

/// A float's power without a logarithm, within 3 roundings, if the exponent is a common one.
std::optional<std::string> simple_power(double exponent, const std::string& x);
std::string combined_expression(uint32_t combiner, uint32_t dtype, const std::string& a,
                                const std::string& b);
/// What the combiner starts from.
std::string neutral_expression(uint32_t combiner, uint32_t dtype);

}  // namespace tenon::gpu
