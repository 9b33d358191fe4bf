#include "numerics/host_array.hpp"

#include <fmt/format.h>

#include "tensor/dims.hpp"

namespace tenon::detail {

HostArray::HostArray(DType type, std::vector<int64_t> sizes)
    : dtype(type), shape(std::move(sizes)), bytes(product(shape) * element_size(dtype)) {}

std::string HostArray::show(int64_t i) const {
  if (dtype == kBool) {
    return std::to_string(std::to_integer<int>(*address(i)));
  }
  if (!is_floating_point(dtype)) {
    return std::to_string(at(i).to<int64_t>());
  }
  return dtype == kFloat64 ? fmt::format("{}", real(i)) : fmt::format("{}", at(i).to<float>());
}

std::vector<int64_t> index_of(int64_t i, const std::vector<int64_t>& shape) {
  std::vector<int64_t> index(shape.size());
  for (size_t d = shape.size(); d-- > 0; i /= shape[d]) {
    index[d] = i % shape[d];
  }
  return index;
}

HostArray widen(const HostArray& values, bool magnitudes) {
  if (!is_floating_point(values.dtype)) {
    return values;
  }
  HostArray wide(kFloat64, values.shape);
  for (int64_t i = 0, size = values.size(); i < size; ++i) {
    const double value = magnitudes ? std::abs(values.real(i)) : values.real(i);
    std::memcpy(wide.bytes.data() + i * sizeof value, &value, sizeof value);
  }
  return wide;
}

FloatFormat format_of(DType dtype) {
  constexpr FloatFormat formats[] = {{11, 15}, {8, 127}, {24, 127}, {53, 1023}};
  return formats[static_cast<int>(dtype) - static_cast<int>(kFloat16)];
}

bool replace_subnormals(HostArray& values, double magnitude) {
  if (!is_floating_point(values.dtype)) {
    return false;
  }
  const double normal = format_of(values.dtype).smallest_normal();
  bool found = false;
  for (int64_t i = 0, size = values.size(); i < size; ++i) {
    if (const double value = values.real(i); value != 0 && std::abs(value) < normal) {
      values.set(i, std::copysign(magnitude, value));
      found = true;
    }
  }
  return found;
}

}  // namespace tenon::detail
