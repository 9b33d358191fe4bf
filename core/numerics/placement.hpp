// Where an operand's elements lie.
#pragma once

#include "numerics/host_array.hpp"

namespace tenon::detail {

struct Placement {
  DType dtype = kFloat32;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  /// Of the element at index (0, ..., 0). No element lies below 0.
  int64_t offset = 0;

  /// One past the highest element.
  int64_t end() const;
  /// Copy between an array and the memory that `offset` counts from.
  void scatter(const HostArray& values, std::byte* memory) const;
  HostArray gather(const std::byte* memory) const;
};

/// "float32 [2, 3] strides [1, 2] offset 0"
std::string describe(const Placement& placement);

}  // namespace tenon::detail
