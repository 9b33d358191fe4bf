// int8_matmul against a plain loop. CTest runs this under each limit on the instruction set.
#include <gtest/gtest.h>

#include "raw_host.hpp"

namespace tenon_cpu::test {
namespace {

struct Range {
  int low;
  int high;
};

std::vector<int8_t> drawn(int64_t count, Range range, uint32_t state) {
  std::vector<int8_t> values(count);
  for (int8_t& value : values) {
    state = state * 1664525 + 1013904223;
    value = static_cast<int8_t>(range.low + (state >> 16) % (range.high - range.low + 1));
  }
  return values;
}

void expect_exact(int64_t m, int64_t k, int64_t n, Range of_a, Range of_b) {
  const std::vector<int8_t> a = drawn(m * k, of_a, 1);
  const std::vector<int8_t> b = drawn(k * n, of_b, 2);
  std::vector<uint32_t> expected(m * n);
  for (int64_t i = 0; i < m * k; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      expected[i / k * n + j] += static_cast<uint32_t>(a[i] * b[i % k * n + j]);
    }
  }
  std::vector<uint32_t> got(m * n, 1);
  Kernel(TENON_OP_INT8_MATMUL, {{TENON_INT8, {m, k}, a.data()},
                                {TENON_INT8, {k, n}, b.data()},
                                {TENON_INT32, {m, n}, got.data()}})
      .run();
  EXPECT_EQ(got, expected) << m << " x " << k << " x " << n;
}

constexpr Range kAll{-128, 127};
constexpr Range kLowest{-128, -125};
constexpr Range kHighest{124, 127};

TEST(Int8Matmul, IsExactAtTheEdgesOfTiles) {
  for (const int64_t m : {1, 7, 193}) {
    for (const int64_t k : {1, 2, 3, 64, 129, 259}) {
      for (const int64_t n : {1, 17, 64, 257}) {
        expect_exact(m, k, n, kAll, kAll);
      }
    }
  }
}

TEST(Int8Matmul, SaturatesNoPairOfProducts) {
  for (const Range of_a : {kLowest, kHighest}) {
    for (const Range of_b : {kLowest, kHighest}) {
      expect_exact(33, 64, 48, of_a, of_b);
    }
  }
}

TEST(Int8Matmul, KeepsTheBitsThatFloat32WouldLose) {
  for (const int64_t k : {1101, 5001, 65'793, 131'071}) {
    expect_exact(1, k, 35, kHighest, kLowest);
    expect_exact(18, k, 1, kLowest, kLowest);
    expect_exact(18, k, 35, kHighest, kHighest);
  }
}

TEST(Int8Matmul, WrapsPastInt32) { expect_exact(2, 140'001, 3, kLowest, kLowest); }

}  // namespace
}  // namespace tenon_cpu::test
