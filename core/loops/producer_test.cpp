#include "loops/testing.hpp"

namespace tenon::detail::loops {
namespace {

using Inline = NestTest;
using ComputeAt = NestTest;

TEST_F(Inline, SolvesForTheProducersIterationAtEachLoad) {
  const ArrayId t = local(12);
  nest.body = {
      loop(i, 3, loop(j, 4, store(t, 4 * i - j + 3, plus(at(a, 10 * i + j), position(j))))),
      loop(k, 4, loop(l, 2, store(b, 2 * k + l, plus(at(t, 4 * l + k + 4), at(t, 3)))))};
  EXPECT_EQ(after([&] { return inline_local(nest, t); }), R"(
for i2 < 4:
  for i3 < 2:
    a1[2*i2 + i3] = add(add(a0[-i2 + 10*i3 + 13], int64(-i2 + 3)), add(a0[0], int64(0)))
)");
}

TEST_F(Inline, LeavesTheProducersNeighbourAndMayWorkInPlace) {
  const ArrayId t = local(4);
  nest.body = {loop(i, 4, {store(t, i, plus(at(a, i), number(1))), store(c, i, number(7))}),
               loop(j, 4, store(a, j, at(t, j)))};
  EXPECT_EQ(after([&] { return inline_local(nest, t); }),
            "\nfor i0 < 4:\n  a2[i0] = 7\nfor i1 < 4:\n  a0[i1] = add(a0[i1], 1)\n");
}

TEST_F(Inline, RefusesWhenAnInputChangesFirst) {
  const ArrayId t = local(4);
  const Statement producer = loop(i, 4, store(t, i, at(a, i)));
  nest.body = {producer, loop(j, 4, store(a, j, at(t, 3 - Index(j))))};
  EXPECT_EQ(refusal([&] { return inline_local(nest, t); }),
            "a0 may change between the store to t3 and a load of it");
  nest.body = {producer, store(a, 2, number(0)), loop(j, 4, store(b, j, at(t, j)))};
  EXPECT_NE(refusal([&] { return inline_local(nest, t); }), "");
}

TEST_F(Inline, DoesNotMakeAParallelLoopDependOnItsOrder) {
  const ArrayId t = local(4);
  nest.body = {loop(i, 4, store(t, i, at(a, Index(i) + 1))), loop(j, 4, store(a, j, at(t, j)))};
  ASSERT_TRUE(parallelize(nest, j));
  EXPECT_NE(refusal([&] { return inline_local(nest, t); }), "");
  nest.body[1].parallel = false;
  after([&] { return inline_local(nest, t); });
}

TEST_F(Inline, RefusesReductionsOutputsAndElementsThatItNeverWrote) {
  const ArrayId t = local(8, 0);
  nest.body = {loop(i, 4, store(t, 0, at(a, i), TENON_COMBINE_SUM)), store(b, 0, at(t, 0))};
  EXPECT_EQ(refusal([&] { return inline_local(nest, t); }),
            "t3 is not written by one store that replaces");
  EXPECT_EQ(refusal([&] { return inline_local(nest, b); }), "array 1 is not a local");
  nest.body = {loop(i, 4, store(t, 2 * i, at(a, i))), loop(j, 4, store(b, j, at(t, j)))};
  EXPECT_EQ(refusal([&] { return inline_local(nest, t); }),
            "no affine iteration of its store writes t3[i1]");
}

TEST_F(Inline, KeepsAChainOfSharedValuesSmall) {
  std::vector<ArrayId> chain = {a, b};
  for (size_t n = 0; n < 40; ++n) {
    chain.push_back(local(1));
    nest.body.push_back(store(chain.back(), 0, plus(at(chain[n], 0), at(chain[n + 1], 0))));
  }
  nest.body.push_back(store(c, 0, at(chain.back(), 0)));
  for (size_t n = chain.size(); n-- > 2;) {
    after([&] { return inline_local(nest, chain[n]); });
  }
  EXPECT_EQ(nest.body.at(0).value.size(), 42);
}

TEST_F(ComputeAt, ComputesTheWindowThatAnIterationReads) {
  const ArrayId t = local(30);
  nest.body = {
      loop(i, 6, loop(j, 5, store(t, 5 * i + j, at(a, 10 * i + j)))), store(c, 0, number(1)),
      loop(k, 5,
           loop(l, 3, store(b, 3 * k + l, plus(at(t, 5 * k + l + 1), at(t, 5 * k + l + 6)))))};
  EXPECT_EQ(after([&] { return compute_at(nest, t, k); }), R"(
a2[0] = 1
for i2 < 5:
  int64 t3[6]
  for i0 < 2:
    for i1 < 3:
      t3[3*i0 + i1] = a0[10*i0 + i1 + 10*i2 + 1]
  for i3 < 3:
    a1[3*i2 + i3] = add(t3[i3], t3[i3 + 3])
)");
  after([&] { return parallelize(nest, k); });
}

TEST_F(ComputeAt, MovesAReductionAndKeepsAMaskedWindowInside) {
  const ArrayId t = local(10, 0);
  nest.body = {loop(i, 10, loop(j, 10, store(t, i, at(a, 10 * i + j), TENON_COMBINE_SUM))),
               loop(k, 10, store(b, k, at(t, k)))};
  ASSERT_TRUE(split_with_mask(nest, k, 4));
  EXPECT_EQ(after([&] { return compute_at(nest, t, k); }), R"(
for i2 < 3:
  int64 t3[4] = 0
  for i0 < 4:
    if i0 + 4*i2 < 10:
      for i1 < 10:
        t3[i0] += a0[10*i0 + i1 + 40*i2]
  for i4 < 4:
    if 4*i2 + i4 < 10:
      a1[4*i2 + i4] = t3[i4]
)");
}

TEST_F(ComputeAt, RefusesOtherReadersChangedInputsAndRecurrences) {
  const ArrayId t = local(5, 0);
  const Statement producer = loop(i, 4, store(t, i, at(a, i)));
  const Statement consumer = loop(j, 4, store(b, j, at(t, j)));
  const auto move = [&] { return compute_at(nest, t, j); };
  nest.body = {producer, consumer, store(c, 0, at(t, 0))};
  EXPECT_EQ(refusal(move), "t3 is written by several statements, or read outside i1");
  nest.body = {consumer, producer};
  EXPECT_EQ(refusal(move), "t3 is not written before i1");
  nest.body = {producer, loop(j, 4, store(a, Index(j) + 1, at(t, j)))};
  EXPECT_EQ(refusal(move), "a0 may change between the stores to t3 and the end of i1");
  nest.body = {loop(i, 4, store(t, Index(i) + 1, plus(at(t, i), at(a, i)))), consumer};
  EXPECT_EQ(refusal(move), "the statement that writes t3 does not compute each element by itself");
}

}  // namespace
}  // namespace tenon::detail::loops
