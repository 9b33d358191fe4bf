// Outputs so large that they are written past the caches. The expected values are worked out here.
#include <gtest/gtest.h>

#include <cmath>
#include <tenon/tenon.hpp>

namespace tenon {
namespace {

constexpr int64_t kColumns = 4099;

/// Element i is i % 101. It takes over 16 MiB.
Tensor large_ramp(DType dtype) {
  const int64_t rows = 4101 / static_cast<int64_t>(element_size(dtype));
  return arange(rows * kColumns, kInt32).fmod_(101).view({rows, kColumns}).to(dtype);
}

/// The index of the first element that is not `expected(i)`, or -1.
template <class Expected>
int64_t first_wrong(const Tensor& x, const Expected& expected, float tolerance = 0) {
  const std::vector<float> found = x.to(kFloat32).to_vector<float>();
  for (int64_t i = 0; i < std::ssize(found); ++i) {
    if (!(std::abs(found[i] - static_cast<float>(expected(i))) <= tolerance)) {
      return i;
    }
  }
  return -1;
}

TEST(LargeOutputs, AreWrittenWholeAtAnyAlignmentAndNotBetweenTheirRows) {
  for (const DType dtype : {kUInt8, kBFloat16, kFloat32, kFloat64}) {
    const Tensor x = large_ramp(dtype);
    const Tensor padded = full({x.size(0), kColumns + 2}, 7, dtype);
    add_out(padded.narrow(1, 1, kColumns), x, x[0]);
    const auto expected = [](int64_t i) {
      const int64_t column = i % (kColumns + 2) - 1;
      const int64_t row = i / (kColumns + 2);
      return column < 0 || column == kColumns ? 7 : (row * kColumns + column) % 101 + column % 101;
    };
    EXPECT_EQ(first_wrong(padded, expected), -1) << dtype;
  }
}

TEST(LargeOutputs, OfCastsComparisonsAndTransposesAreRight) {
  const Tensor x = large_ramp(kBFloat16);
  const int64_t rows = x.size(0);
  EXPECT_EQ(first_wrong(x.to(kFloat16), [](int64_t i) { return i % 101; }), -1);
  EXPECT_EQ(first_wrong(large_ramp(kUInt8).to(kInt16) < 50, [](int64_t i) { return i % 101 < 50; }),
            -1);
  EXPECT_EQ(first_wrong(x.t().contiguous(),
                        [&](int64_t i) { return (i % rows * kColumns + i / rows) % 101; }),
            -1);
}

TEST(LargeOutputs, OfLayerNormAreRight) {
  // Each row holds 0 to 100 equally often, so its mean is 50 and its variance 850.
  constexpr int64_t kLength = 1111;
  const Tensor x = arange(4000 * kLength, kInt32).fmod_(101).view({-1, kLength}).to(kFloat32);
  const auto expected = [](int64_t i) {
    return static_cast<double>(i % 101 - 50) / std::sqrt(850);
  };
  EXPECT_EQ(first_wrong(layer_norm(x, {kLength}), expected, 1e-5F), -1);
}

}  // namespace
}  // namespace tenon
