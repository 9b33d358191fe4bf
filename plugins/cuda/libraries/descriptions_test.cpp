// Each description is read back by the library's documented rules, and must lead to the same
// elements as the strides that it gives the operand.
#include "libraries/descriptions.hpp"

#include <gmock/gmock.h>

namespace tenon::gpu {
namespace {

using ::testing::ElementsAre;

struct Operand {
  std::vector<int64_t> shape;
  Strides strides;

  DLTensor dl() {
    return {.ndim = static_cast<int32_t>(shape.size()),
            .shape = shape.data(),
            .strides = strides.data()};
  }
};

/// Element (row, column) of op(matrix), as a BLAS finds it.
int64_t blas_offset(const BlasMatrix& matrix, int64_t batch, int64_t row, int64_t column) {
  if (matrix.transposed) {
    std::swap(row, column);
  }
  EXPECT_LT(row, matrix.rows);
  EXPECT_LT(column, matrix.columns);
  return batch * matrix.batch_stride + row + column * matrix.leading;
}

void expect_is_transpose(const BlasMatrix& matrix, const Operand& x) {
  ASSERT_GE(matrix.leading, matrix.rows);
  ASSERT_GE(matrix.batch_stride, 0);
  ASSERT_EQ(matrix.rows * matrix.columns, x.shape[1] * x.shape[2]);
  for (int64_t n = 0; n < x.shape[0] * x.shape[1] * x.shape[2]; ++n) {
    const int64_t batch = n / (x.shape[1] * x.shape[2]);
    const int64_t i = n / x.shape[2] % x.shape[1];
    const int64_t j = n % x.shape[2];
    ASSERT_EQ(blas_offset(matrix, batch, j, i),
              batch * matrix.strides[0] + i * matrix.strides[1] + j * matrix.strides[2]);
  }
}

TEST(Blas, EveryLayoutIsDescribedAsItsTranspose) {
  for (const int64_t m : {1, 3}) {
    for (const int64_t n : {1, 4}) {
      for (const int64_t batch : {-40, 0, 40}) {
        for (const int64_t down : {-4, 0, 1, 2, 4, 9}) {
          for (const int64_t across : {-1, 0, 1, 2, 3, 7}) {
            Operand x{{2, m, n}, {batch, down, across}};
            const BlasProduct product = describe_product(x.dl(), x.dl(), x.dl()).value();
            expect_is_transpose(product.a, x);
            expect_is_transpose(product.out, x);
            EXPECT_FALSE(product.out.transposed);
          }
        }
      }
    }
  }
}

TEST(Blas, TransposesSlicesAndBroadcastBatchesAreNotCopied) {
  Operand a{{5, 3, 4}, {0, 1, 3}};
  Operand b{{5, 4, 2}, {100, 16, 1}};
  Operand out{{5, 3, 2}, {6, 2, 1}};
  const BlasProduct product = describe_product(a.dl(), b.dl(), out.dl()).value();
  EXPECT_EQ(product.batches, 5);
  EXPECT_TRUE(has_strides(a.dl(), product.a.strides));
  EXPECT_TRUE(has_strides(b.dl(), product.b.strides));
  EXPECT_TRUE(has_strides(out.dl(), product.out.strides));
}

TEST(Blas, AnExpandedMatrixIsCopiedOnceForAllBatches) {
  Operand x{{5, 3, 3}, {0, 0, 0}};
  const BlasMatrix a = describe_product(x.dl(), x.dl(), x.dl()).value().a;
  EXPECT_FALSE(has_strides(x.dl(), a.strides));
  EXPECT_THAT(a.strides, ElementsAre(0, 3, 1));
}

TEST(Blas, SizesPast31BitsAreRefused) {
  Operand a{{1, int64_t{1} << 31}, {0, 1}};
  Operand b{{int64_t{1} << 31, 1}, {1, 0}};
  Operand out{{1, 1}, {1, 1}};
  EXPECT_FALSE(describe_product(a.dl(), b.dl(), out.dl()));
  Operand square{{1 << 16, 1 << 16}, {1 << 16, 1}};
  EXPECT_FALSE(describe_product(square.dl(), square.dl(), square.dl()));
}

bool rounds_twice(int64_t m, int64_t k, int64_t n) {
  Operand a{{m, k}, {k, 1}};
  Operand b{{k, n}, {n, 1}};
  Operand out{{m, n}, {n, 1}};
  return may_round_twice(describe_product(a.dl(), b.dl(), out.dl()).value());
}

TEST(Blas, TheSizesThatAnH100RoundedTwiceAreKnown) {
  EXPECT_TRUE(rounds_twice(17, 17, 17));
  EXPECT_TRUE(rounds_twice(1027, 3, 2));
  EXPECT_TRUE(rounds_twice(2, 515, 3));
  EXPECT_TRUE(rounds_twice(33, 65, 31));
  EXPECT_FALSE(rounds_twice(32, 32, 32));
}

std::optional<DnnConvolution> convolution(Operand x, Operand weight, Operand y) {
  static constexpr int64_t kLists[3][3] = {{2, 3, 4}, {5, 6, 7}, {8, 9, 10}};
  const auto count = static_cast<int32_t>(x.shape.size() - 2);
  const TenonAttr attrs[] = {{TENON_ATTR_INTS, count, {.ints = kLists[0]}},
                             {TENON_ATTR_INTS, count, {.ints = kLists[1]}},
                             {TENON_ATTR_INTS, count, {.ints = kLists[2]}},
                             {TENON_ATTR_INT, 0, {.i = 2}}};
  return describe_convolution(x.dl(), weight.dl(), y.dl(), attrs);
}

TEST(Dnn, OneDimensionBecomesOneRow) {
  const DnnConvolution c =
      convolution({{2, 4, 9}, {36, 9, 1}}, {{6, 2, 3}, {6, 3, 1}}, {{2, 6, 2}, {12, 2, 1}}).value();
  EXPECT_FALSE(c.channels_last);
  EXPECT_THAT(c.x.sizes, ElementsAre(2, 4, 1, 9));
  EXPECT_THAT(c.x.steps, ElementsAre(36, 9, 9, 1));
  EXPECT_THAT(c.x.strides, ElementsAre(36, 9, 1));
  EXPECT_THAT(c.weight.sizes, ElementsAre(6, 2, 1, 3));
  EXPECT_THAT(c.stride, ElementsAre(1, 2));
  EXPECT_THAT(c.padding, ElementsAre(0, 5));
  EXPECT_THAT(c.dilation, ElementsAre(1, 8));
  EXPECT_EQ(c.groups, 2);
  EXPECT_THAT(describe_bias(c).sizes, ElementsAre(1, 6, 1, 1));
  EXPECT_THAT(describe_bias(c).steps, ElementsAre(6, 1, 1, 1));
}

TEST(Dnn, AChannelsLastImageMakesAllThreeSo) {
  const DnnConvolution c = convolution({{2, 4, 5, 7}, {140, 1, 28, 4}},
                                       {{6, 2, 3, 3}, {18, 9, 3, 1}}, {{2, 6, 3, 5}, {0, 0, 0, 0}})
                               .value();
  EXPECT_TRUE(c.channels_last);
  EXPECT_THAT(c.x.steps, ElementsAre(140, 1, 28, 4));
  EXPECT_THAT(c.weight.strides, ElementsAre(18, 1, 6, 2));
  EXPECT_THAT(c.y.steps, ElementsAre(90, 1, 30, 6));
  EXPECT_THAT(c.stride, ElementsAre(2, 3));
  EXPECT_THAT(describe_bias(c).steps, ElementsAre(6, 1, 6, 6));
}

TEST(Dnn, TheCallsThatAnH100RoundedTwiceAreKnown) {
  const DnnConvolution odd{.weight = {.sizes = {4, 3, 3, 3}}};
  const DnnConvolution even{.weight = {.sizes = {64, 32, 3, 3}}};
  EXPECT_TRUE(may_round_twice(odd, TENON_OP_CONVOLUTION, TENON_FLOAT16, true));
  EXPECT_TRUE(may_round_twice(even, TENON_OP_CONVOLUTION, TENON_BFLOAT16, true));
  EXPECT_TRUE(may_round_twice(odd, TENON_OP_CONVOLUTION_BACKWARD_INPUT, TENON_FLOAT16, false));
  EXPECT_FALSE(may_round_twice(odd, TENON_OP_CONVOLUTION, TENON_FLOAT32, true));
  EXPECT_FALSE(may_round_twice(odd, TENON_OP_CONVOLUTION, TENON_FLOAT16, false));
  EXPECT_FALSE(may_round_twice(odd, TENON_OP_CONVOLUTION_BACKWARD_INPUT, TENON_BFLOAT16, false));
  EXPECT_FALSE(may_round_twice(even, TENON_OP_CONVOLUTION_BACKWARD_INPUT, TENON_FLOAT16, false));
}

TEST(Dnn, CountsPast31BitsAreRefused) {
  const Operand large{{1 << 16, 1, 1 << 15}, {1 << 15, 1, 1}};
  EXPECT_FALSE(convolution(large, {{1, 1, 1}, {1, 1, 1}}, large));
}

}  // namespace
}  // namespace tenon::gpu
