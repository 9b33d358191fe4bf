// The three convolution ops, as three directions through one problem.
#pragma once

#include <array>
#include <optional>

#include "base/view.hpp"

namespace tenon_cpu {

// Whichever of `x`, `weight` and `y` the op computes is its output.
struct Convolution {
  using PerAxis = std::array<int64_t, 3>;

  View x;       // [n, c, ...]
  View weight;  // [o, c / groups, ...]
  View y;       // [n, o, ...]
  std::optional<View> bias;
  PerAxis stride;
  PerAxis padding;
  PerAxis dilation;
  int64_t groups;
};

// For what oneDNN cannot do: unfolds each image into columns, and multiplies with Gemm.
void convolve_by_columns(const TenonCall& call, const Convolution& problem);

}  // namespace tenon_cpu
