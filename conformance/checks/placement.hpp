// Where an operand's elements lie, and elements on the host.
#pragma once

#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "cases/case.hpp"
#include "cases/random.hpp"
#include "numerics/host_array.hpp"

namespace tenon::conformance {

using Bytes = std::vector<std::byte>;

using detail::HostArray;
using detail::index_of;

struct Placement {
  DType dtype = kFloat32;
  Shape shape;
  Shape strides;
  /// Of the element at index (0, ..., 0). No element lies below 0.
  int64_t offset = 0;

  /// One past the highest element.
  int64_t end() const;
  /// Copy between an array and the memory that `offset` counts from.
  void scatter(const HostArray& values, std::byte* memory) const;
  HostArray gather(const std::byte* memory) const;
};

/// `alignment` is in bytes, and holds for the element at index (0, ..., 0).
Placement place(DType dtype, const Shape& shape, Layout layout, Random random,
                int64_t alignment = 1);

/// For an output whose layout is in_place, shifted or mirrored.
Placement place_over(const Placement& input, const Shape& shape, Layout layout);

/// "float32 [2, 3] strides [1, 2] offset 0"
std::string describe(const Placement& placement);

}  // namespace tenon::conformance
