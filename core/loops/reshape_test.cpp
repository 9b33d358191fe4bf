#include "loops/testing.hpp"

namespace tenon::detail::loops {
namespace {

using Split = NestTest;
using Merge = NestTest;
using Reorder = NestTest;
using Simplify = NestTest;

TEST_F(Split, PutsTheRestInATailAndLeavesItsNeighbours) {
  nest.body = {loop(i, 10, loop(j, 2, store(a, 2 * i + j, at(b, i)))),
               loop(k, 10, store(c, k, at(a, k)))};
  EXPECT_EQ(after([&] { return split_with_tail(nest, i, 4); }), R"(
for i0 < 2:
  for i4 < 4:
    for i1 < 2:
      a0[8*i0 + i1 + 2*i4] = a1[4*i0 + i4]
for i5 < 2:
  for i6 < 2:
    a0[2*i5 + i6 + 16] = a1[i5 + 8]
for i2 < 10:
  a2[i2] = a0[i2]
)");
}

TEST_F(Split, MasksWhatLiesPastTheEnd) {
  nest.body = {loop(i, 10, store(a, i, at(b, i)))};
  EXPECT_EQ(after([&] { return split_with_mask(nest, i, 4); }), R"(
for i0 < 3:
  for i4 < 4:
    if 4*i0 + i4 < 10:
      a0[4*i0 + i4] = a1[4*i0 + i4]
)");
}

TEST_F(Split, NeedsNeitherWhenTheFactorDivides) {
  for (const auto split : {split_with_tail, split_with_mask}) {
    nest.var_count = 4;
    nest.body = {loop(i, 8, store(a, i, number(1)))};
    EXPECT_EQ(after([&] { return split(nest, i, 4); }),
              "\nfor i0 < 2:\n  for i4 < 4:\n    a0[4*i0 + i4] = 1\n");
  }
}

TEST_F(Split, CountsInSixtyFourBits) {
  nest.arrays[a].length = 30'000'000'007;
  nest.body = {loop(i, 10'000'000'002, store(a, 3 * i, position(i)))};
  ASSERT_TRUE(split_with_tail(nest, i, 5'000'000'000));
  ASSERT_TRUE(parallelize(nest, i));
  EXPECT_EQ(to_string(nest), R"(parallel for i0 < 2:
  for i4 < 5000000000:
    a0[15000000000*i0 + 3*i4] = int64(5000000000*i0 + i4)
for i5 < 2:
  a0[3*i5 + 30000000000] = int64(i5 + 10000000000)
)");
}

TEST_F(Split, RefusesBadFactorsAndLoops) {
  nest.body = {loop(i, 10, store(a, i, number(1)))};
  EXPECT_EQ(refusal([&] { return split_with_tail(nest, i, 0); }),
            "the factor 0 is not from 1 to the 10 iterations of i0");
  EXPECT_NE(refusal([&] { return split_with_mask(nest, i, 11); }), "");
  EXPECT_EQ(refusal([&] { return split_with_mask(nest, j, 2); }), "there is no loop i1");
  ASSERT_TRUE(vectorize(nest, i));
  EXPECT_EQ(refusal([&] { return split_with_tail(nest, i, 2); }), "i0 is already a vector loop");
}

TEST_F(Merge, JoinsLoopsThatEveryIndexStepsThroughEvenly) {
  nest.body = {loop(i, 3, loop(j, 4, store(a, 4 * i + j, at(b, 30 - 8 * i - 2 * j))))};
  EXPECT_EQ(after([&] { return merge(nest, i, j); }),
            "\nfor i0 < 12:\n  a0[i0] = a1[-2*i0 + 30]\n");
}

TEST_F(Merge, RefusesABroadcastAnImperfectNestAndAnOverflow) {
  nest.body = {loop(i, 3, loop(j, 4, store(a, 4 * i + j, at(b, j))))};
  EXPECT_EQ(refusal([&] { return merge(nest, i, j); }),
            "i1 does not step evenly through i0 and i1");
  nest.body[0].body.push_back(store(c, i, number(0)));
  EXPECT_EQ(refusal([&] { return merge(nest, i, j); }), "i1 is not the only statement in i0");
  nest.body = {loop(i, int64_t{1} << 32, loop(j, int64_t{1} << 32, store(a, 0, number(0))))};
  EXPECT_THAT(refusal([&] { return merge(nest, i, j); }), testing::HasSubstr("do not fit"));
}

TEST_F(Reorder, AppliesThePermutationAndNotItsInverse) {
  nest.body = {loop(
      l, 2, loop(i, 2, loop(j, 3, loop(k, 4, store(a, 50 * l + 12 * i + 4 * j + k, at(b, k))))))};
  EXPECT_EQ(after([&] { return reorder(nest, {j, k, i}); }), R"(
for i3 < 2:
  for i1 < 3:
    for i2 < 4:
      for i0 < 2:
        a0[12*i0 + 4*i1 + i2 + 50*i3] = a1[i2]
)");
}

TEST_F(Reorder, TakesAConditionInside) {
  nest.body = {loop(i, 4, condition(i, 3, {loop(j, 2, store(a, 2 * i + j, number(1)))}))};
  EXPECT_EQ(after([&] { return reorder(nest, {j, i}); }),
            "\nfor i1 < 2:\n  for i0 < 4:\n    if i0 < 3:\n      a0[2*i0 + i1] = 1\n");
}

TEST_F(Reorder, RefusesOnlyTheStencilWhoseDependenceItWouldReverse) {
  const auto stencil = [&](int64_t column) {
    nest.body = {loop(i, 4, loop(j, 4, store(a, 10 * i + j + 11, at(a, 10 * i + j + column))))};
    return [&] { return reorder(nest, {j, i}); };
  };
  EXPECT_EQ(refusal(stencil(2)), "the new order would reverse a dependence through a0");
  after(stencil(1));
  after(stencil(0));
}

TEST_F(Reorder, LetsCombiningStoresPassEachOtherButNotReplacingOnes) {
  nest.body = {loop(i, 4, loop(j, 4, store(a, Index(i) + j, at(b, 4 * i + j), TENON_COMBINE_SUM)))};
  after([&] { return reorder(nest, {j, i}); });
  nest.body[0].body[0].body[0].combiner = TENON_COMBINE_REPLACE;
  EXPECT_NE(refusal([&] { return reorder(nest, {i, j}); }), "");
}

TEST_F(Reorder, RefusesLoopsThatAreNoBand) {
  nest.body = {loop(i, 2, loop(j, 2, loop(k, 2, store(a, 4 * i + 2 * j + k, number(1)))))};
  EXPECT_EQ(refusal([&] { return reorder(nest, {k, i}); }),
            "the loops are not perfectly nested in i0");
  EXPECT_EQ(refusal([&] { return reorder(nest, {j, j}); }), "i1 is named twice");
  nest.body[0].body.push_back(store(b, i, number(0)));
  EXPECT_NE(refusal([&] { return reorder(nest, {j, i}); }), "");
}

Outcome simplified(Nest& nest) {
  simplify(nest);
  return {};
}

TEST_F(Simplify, RemovesTheConditionsThatTheRangesDecide) {
  const Index both = 4 * i + j;
  nest.body = {loop(i, 3,
                    loop(j, 4,
                         {condition(both, 12, {store(a, both, number(1))}),
                          condition(both, 0, {store(a, both, number(2))}),
                          condition(both, 11,
                                    {condition(both + 1, 12, {store(b, both, number(3))}),
                                     condition(both * -1, -10, {store(b, both, number(4))})})}))};
  EXPECT_EQ(after([&] { return simplified(nest); }), R"(
for i0 < 3:
  for i1 < 4:
    a0[4*i0 + i1] = 1
    if 4*i0 + i1 < 11:
      a1[4*i0 + i1] = 3
)");
}

TEST_F(Simplify, ShortensLoopsAndRemovesThoseOfOneIteration) {
  nest.body = {loop(i, 1, loop(j, 10, condition(2 * j + i, 7, {store(a, j, number(1))}))),
               loop(k, 10, condition(-3 * k, -6, {store(b, k, number(2))})),
               loop(l, 10, condition(l, 0, {store(c, l, number(3))}))};
  EXPECT_EQ(after([&] { return simplified(nest); }),
            "\nfor i1 < 4:\n  a0[i1] = 1\nfor i2 < 7:\n  a1[i2 + 3] = 2\n");
}

TEST_F(Simplify, KeepsAConditionThatHoldsOnlyInThirtyTwoBits) {
  nest.body = {loop(
      i, 2,
      {condition((int64_t{1} << 32) * i, 1, {store(a, i, number(1))}), store(b, i, number(2))})};
  EXPECT_THAT(after([&] { return simplified(nest); }), testing::HasSubstr("if 4294967296*i0 < 1"));
}

}  // namespace
}  // namespace tenon::detail::loops
