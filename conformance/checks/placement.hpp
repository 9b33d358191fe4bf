// Where an operand's elements lie, and elements on the host.
#pragma once

#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "cases/case.hpp"
#include "cases/random.hpp"
#include "runtime/dtypes.hpp"

namespace tenon::conformance {

using Bytes = std::vector<std::byte>;

/// Elements in row-major order.
struct HostArray {
  HostArray() = default;
  HostArray(DType type, Shape sizes)
      : dtype(type), shape(std::move(sizes)), bytes(element_count(shape) * element_size(dtype)) {}

  int64_t size() const { return std::ssize(bytes) / element_size(dtype); }
  std::byte* address(int64_t i) { return bytes.data() + i * element_size(dtype); }
  const std::byte* address(int64_t i) const { return bytes.data() + i * element_size(dtype); }
  Scalar at(int64_t i) const { return detail::load_element(dtype, address(i)); }
  double real(int64_t i) const {
    // Large cases spend much of their time here, in these two dtypes.
    return dtype == kFloat32   ? load<float>(i)
           : dtype == kFloat64 ? load<double>(i)
                               : at(i).to<double>();
  }
  template <class T>
  T load(int64_t i) const {
    T value;
    std::memcpy(&value, bytes.data() + i * sizeof value, sizeof value);
    return value;
  }
  void set(int64_t i, Scalar value) { detail::store_element(value, dtype, address(i)); }

  DType dtype = kFloat32;
  Shape shape;
  Bytes bytes;
};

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

/// The index of element `i` in row-major order.
Shape index_of(int64_t i, const Shape& shape);

/// "float32 [2, 3] strides [1, 2] offset 0"
std::string describe(const Placement& placement);

}  // namespace tenon::conformance
