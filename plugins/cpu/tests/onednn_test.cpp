// Convolutions that oneDNN 3.13 gets wrong when it is asked directly. The expected values come
// from float64, which never reaches oneDNN; small integers keep every sum exact.
#include <gtest/gtest.h>

#include "raw_host.hpp"

namespace tenon_cpu::test {
namespace {

struct Geometry {
  int64_t size;
  int64_t taps;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
};

template <class T>
Operand converted(const Operand& source, uint16_t dtype, std::vector<T>& storage) {
  int64_t count = 1;
  for (const int64_t size : source.shape) {
    count *= size;
  }
  storage.resize(count);
  Operand target{dtype, source.shape, storage.data()};
  Kernel(TENON_OP_COPY, {source, target}).run();
  return target;
}

std::vector<uint16_t> weight_gradient(uint16_t dtype, Geometry h, Geometry w) {
  const auto windows = [](Geometry g) {
    return (g.size + 2 * g.padding - (g.taps - 1) * g.dilation - 1) / g.stride + 1;
  };
  uint32_t state = 1;
  std::vector<float> values(100'000);
  for (float& value : values) {
    state = state * 1664525 + 1013904223;
    value = static_cast<float>((state >> 16) % 3) - 1;
  }
  std::vector<double> storage[3];
  const auto input = [&](int i, std::vector<int64_t> shape) {
    return converted({TENON_FLOAT32, std::move(shape), values.data() + i}, dtype, storage[i]);
  };
  const Operand gradient = input(2, {40, 16, h.taps, w.taps});
  const int64_t attrs[][2] = {
      {h.stride, w.stride}, {h.padding, w.padding}, {h.dilation, w.dilation}};
  Kernel(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT,
         {input(0, {2, 40, windows(h), windows(w)}), input(1, {2, 16, h.size, w.size}), gradient},
         {{TENON_ATTR_INTS, 2, {.ints = attrs[0]}},
          {TENON_ATTR_INTS, 2, {.ints = attrs[1]}},
          {TENON_ATTR_INTS, 2, {.ints = attrs[2]}},
          {TENON_ATTR_INT, 0, {1}}})
      .run();
  std::vector<uint16_t> result;
  converted(gradient, TENON_BFLOAT16, result);
  return result;
}

void expect_right_in_bfloat16(Geometry h, Geometry w) {
  EXPECT_EQ(weight_gradient(TENON_BFLOAT16, h, w), weight_gradient(TENON_FLOAT64, h, w));
}

TEST(WeightGradient, IsRightOnAnImageNarrowerThanTheFilter) {
  expect_right_in_bfloat16({9, 3, 1, 0, 1}, {1, 3, 2, 1, 1});
}

TEST(WeightGradient, IsRightWithDilation) {
  expect_right_in_bfloat16({16, 3, 1, 0, 2}, {35, 3, 1, 0, 2});
}

TEST(WeightGradient, IsRightWithOneTapAndAStride) {
  expect_right_in_bfloat16({8, 1, 2, 0, 3}, {9, 1, 3, 0, 1});
}

}  // namespace
}  // namespace tenon_cpu::test
