// The three convolution ops, as three directions through one problem.
#pragma once

#include <optional>
#include <span>

#include "base/view.hpp"

namespace tenon_cpu {

// Whichever of `x`, `weight` and `y` the op computes is its output.
struct Convolution {
  View x;       // [n, c, ...]
  View weight;  // [o, c / groups, ...]
  View y;       // [n, o, ...]
  std::optional<View> bias;
  std::span<const int64_t> stride;
  std::span<const int64_t> padding;
  std::span<const int64_t> dilation;
  int64_t groups;
};

// For what oneDNN cannot do: unfolds each image into columns, and multiplies with Gemm.
void convolve_by_columns(const TenonCall& call, const Convolution& problem);

}  // namespace tenon_cpu
