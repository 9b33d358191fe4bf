// ATen's ops as Tenon's. An op that has no row takes PyTorch's own decomposition, or falls back.
#pragma once

#include "formulas/formulas.hpp"

namespace tenon::bridge {

using O = const Operand&;

/// Picks an overload by its parameters. One that ends in `Out` writes in place without a copy.
template <class... Parameters>
constexpr auto taking = []<class Result>(Result (*function)(Parameters...)) { return function; };

std::vector<Row> elementwise_rows();
std::vector<Row> structural_rows();
std::vector<Row> network_rows();

}  // namespace tenon::bridge
