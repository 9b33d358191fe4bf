// Widened row-major copies of operands, for the kernels that index them freely.
#pragma once

#include <vector>

#include "walk.hpp"

namespace tenon::reference {

// Empty for an optional input that is absent.
inline std::vector<double> read_floats(const TenonTensor* tensor) {
  std::vector<double> values;
  if (tensor != nullptr) {
    values.reserve(tenon_numel(tensor));
    for (Walk walk({tensor}); !walk.done(); walk.next()) {
      values.push_back(walk[0].value());
    }
  }
  return values;
}

inline void write(const TenonTensor* tensor, const std::vector<Real>& values) {
  size_t i = 0;
  for (Walk walk({tensor}); !walk.done(); walk.next()) {
    walk[0].set(values[i++]);
  }
}

}  // namespace tenon::reference
