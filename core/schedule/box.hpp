// Walking a box of indices, for the slow checks of formulas and kernels.
#pragma once

#include <vector>

#include "tensor/dims.hpp"

namespace tenon::detail {

/// The position of each index, in row-major order.
inline std::vector<int64_t> positions_in(IntArrayRef sizes, IntArrayRef strides, int64_t offset) {
  std::vector<int64_t> positions = {offset};
  positions.reserve(product(sizes));
  for (size_t d = sizes.size(); d-- > 0;) {
    const size_t inner = positions.size();
    for (size_t i = inner; i < inner * sizes[d]; ++i) {
      positions.push_back(positions[i - inner] + strides[d]);
    }
  }
  return positions;
}

}  // namespace tenon::detail
