// What an error about operands' dtypes advises.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <tenon/dtype.hpp>

namespace tenon::detail {

/// The method that brings tensors of these dtypes together. to() refuses a quantized one.
inline std::string_view converter_for(std::initializer_list<DType> given) {
  return std::ranges::any_of(given, is_quantized) ? "dequantize()" : "to()";
}

}  // namespace tenon::detail
