// Elements on the host, as they are judged.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "runtime/dtypes.hpp"

namespace tenon::detail {

/// Elements in row-major order.
struct HostArray {
  HostArray() = default;
  HostArray(DType type, std::vector<int64_t> sizes);

  int64_t size() const { return std::ssize(bytes) / element_size(dtype); }
  std::byte* address(int64_t i) { return bytes.data() + i * element_size(dtype); }
  const std::byte* address(int64_t i) const { return bytes.data() + i * element_size(dtype); }
  Scalar at(int64_t i) const { return load_element(dtype, address(i)); }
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
  void set(int64_t i, Scalar value) { store_element(value, dtype, address(i)); }
  /// An element, with the digits that tell it from its neighbours.
  std::string show(int64_t i) const;

  DType dtype = kFloat32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

/// The index of element `i` in row-major order.
std::vector<int64_t> index_of(int64_t i, const std::vector<int64_t>& shape);

/// Floats as float64, with `magnitudes` without their signs. Other dtypes as they are.
HostArray widen(const HostArray& values, bool magnitudes = false);

struct FloatFormat {
  int digits;
  int max_exponent;

  double smallest_normal() const { return std::ldexp(1, 1 - max_exponent); }
  double smallest_subnormal() const { return smallest_normal() * epsilon(); }
  double epsilon() const { return std::ldexp(1, 1 - digits); }
  /// Half the distance from 1 to the next number.
  double roundoff() const { return epsilon() / 2; }
  double largest() const { return std::ldexp(2 - epsilon(), max_exponent); }
};

FloatFormat format_of(DType dtype);

/// Gives each subnormal element this magnitude, and says whether there was one.
bool replace_subnormals(HostArray& values, double magnitude);

}  // namespace tenon::detail
