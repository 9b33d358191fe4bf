#include "loops/testing.hpp"

namespace tenon::detail::loops {
namespace {

using Parallelize = NestTest;
using Vectorize = NestTest;
using Rfactor = NestTest;

TEST_F(Parallelize, MarksOnlyALoopThatCarriesNothing) {
  nest.body = {loop(i, 4, loop(j, 4, store(a, 10 * i + j + 1, at(a, 10 * i + j))))};
  EXPECT_EQ(refusal([&] { return parallelize(nest, j); }), "iterations of i1 share elements of a0");
  EXPECT_EQ(after([&] { return parallelize(nest, i); }),
            "\nparallel for i0 < 4:\n  for i1 < 4:\n    a0[10*i0 + i1 + 1] = a0[10*i0 + i1]\n");
}

TEST_F(Parallelize, SeesThatAMaskKeepsRowsApart) {
  nest.body = {loop(i, 4, loop(j, 10, store(a, 10 * i + j, position(j))))};
  ASSERT_TRUE(split_with_mask(nest, j, 8));
  after([&] { return parallelize(nest, i); });
}

TEST_F(Parallelize, FindsTheOnePairOfIterationsThatMeetPastThirtyTwoBits) {
  constexpr int64_t kCount = int64_t{1} << 33;
  nest.arrays[a].length = 2 * kCount;
  nest.body = {loop(i, kCount, store(a, i, at(a, kCount - 1 + Index(i))))};
  EXPECT_NE(refusal([&] { return parallelize(nest, i); }), "");
  nest.body = {loop(i, kCount, store(a, i, at(a, kCount + Index(i))))};
  EXPECT_TRUE(parallelize(nest, i));
}

TEST_F(Vectorize, TakesAReductionThatParallelizeRefuses) {
  nest.body = {loop(i, 8, store(a, 0, at(b, i), TENON_COMBINE_SUM))};
  EXPECT_NE(refusal([&] { return parallelize(nest, i); }), "");
  EXPECT_EQ(after([&] { return vectorize(nest, i); }), "\nvector for i0 < 8:\n  a0[0] += a1[i0]\n");
}

TEST_F(Vectorize, RefusesARunningSumAndNestedVectors) {
  nest.body = {loop(i, 8, {store(a, 0, at(b, i), TENON_COMBINE_SUM), store(c, i, at(a, 0))})};
  EXPECT_EQ(refusal([&] { return vectorize(nest, i); }), "iterations of i0 share elements of a0");
  nest.body = {loop(i, 2, loop(j, 2, loop(k, 2, store(a, 4 * i + 2 * j + k, number(1)))))};
  ASSERT_TRUE(vectorize(nest, j));
  EXPECT_EQ(refusal([&] { return vectorize(nest, i); }), "i0 is nested with the vector loop i1");
  EXPECT_EQ(refusal([&] { return vectorize(nest, k); }), "i2 is nested with the vector loop i1");
}

TEST_F(Rfactor, GivesEachIterationAndTheTailAPart) {
  const ArrayId t = local(3, 0);
  nest.body = {loop(i, 10, loop(j, 3, store(t, j, at(a, 3 * i + j), TENON_COMBINE_SUM))),
               loop(k, 3, store(b, k, at(t, k)))};
  const Var tail = split_with_tail(nest, i, 4).loops.at(1);
  EXPECT_NE(refusal([&] { return parallelize(nest, i); }), "");
  after([&] { return rfactor(nest, i, tail); });
  EXPECT_EQ(after([&] { return parallelize(nest, i); }), R"(
int64 t3[3] = 0
int64 t4[9] = 0
parallel for i0 < 2:
  for i4 < 4:
    for i1 < 3:
      t4[3*i0 + i1] += a0[12*i0 + i1 + 3*i4]
for i5 < 2:
  for i6 < 3:
    t4[i6 + 6] += a0[3*i5 + i6 + 24]
for i7 < 3:
  for i8 < 3:
    t3[i7] += t4[i7 + 3*i8]
for i2 < 3:
  a1[i2] = t3[i2]
)");
}

TEST_F(Rfactor, StartsEachPartAtItsCombinersIdentity) {
  for (const uint32_t combiner : {TENON_COMBINE_PROD, TENON_COMBINE_MAX, TENON_COMBINE_MIN}) {
    nest.body = {store(a, 0, number(-9)), store(a, 1, number(9)),
                 loop(i, 3, loop(j, 2, store(a, j, position(8 * j + i - 5), combiner)))};
    after([&] { return rfactor(nest, i); });
  }
}

TEST_F(Rfactor, RefusesWhatIsNoReductionOrIsReadMidway) {
  nest.body = {loop(i, 4, store(a, i, at(b, i), TENON_COMBINE_SUM))};
  EXPECT_EQ(refusal([&] { return rfactor(nest, i); }), "no store combines over i0");
  nest.body = {
      loop(j, 2, {loop(i, 4, store(a, 0, at(b, i), TENON_COMBINE_SUM)), store(c, j, at(a, 0))})};
  EXPECT_EQ(refusal([&] { return rfactor(nest, i); }),
            "a0 is used in another way before its parts would be combined");
  EXPECT_EQ(refusal([&] { return rfactor(nest, i, j); }), "i1 does not follow i0");
}

}  // namespace
}  // namespace tenon::detail::loops
