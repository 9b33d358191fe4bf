#include "loops/testing.hpp"

namespace tenon::detail::loops {
namespace {

using Fuse = NestTest;
using Distribute = NestTest;

TEST_F(Fuse, JoinsOnlyTheTwoLoops) {
  nest.body = {loop(i, 4, store(a, Index(i) + 1, at(b, i))),
               loop(j, 4, loop(k, 2, store(c, 2 * j + k, at(a, j)))),
               loop(l, 4, store(b, l, number(0)))};
  EXPECT_EQ(after([&] { return fuse(nest, i, j); }), R"(
for i0 < 4:
  a0[i0 + 1] = a1[i0]
  for i2 < 2:
    a2[2*i0 + i2] = a0[i0]
for i3 < 4:
  a1[i3] = 0
)");
}

TEST_F(Fuse, RefusesEachKindOfDependenceOnALaterIteration) {
  const Statement writes = store(a, i, at(b, i));
  const Statement sums = store(a, 0, at(b, i), TENON_COMBINE_SUM);
  const Index next = Index(j) + 1;
  for (const auto& [first, second] : {std::pair{writes, store(c, j, at(a, next))},
                                      {writes, store(b, next, number(0))},
                                      {writes, store(a, next, number(0))},
                                      {sums, store(c, j, at(a, 0))},
                                      {sums, store(a, 0, at(b, j), TENON_COMBINE_MAX)}}) {
    nest.body = {loop(i, 4, first), loop(j, 4, second)};
    EXPECT_THAT(refusal([&] { return fuse(nest, i, j); }),
                testing::StartsWith("i1 depends on later iterations of i0 through"));
  }
}

TEST_F(Fuse, SeesThatInterleavedElementsDiffer) {
  nest.body = {loop(i, 9, store(a, 2 * i, number(1))), loop(j, 9, store(b, j, at(a, 2 * j + 5)))};
  after([&] { return fuse(nest, i, j); });
}

TEST_F(Fuse, TellsElementsApartThatAreTwoToTheThirtyTwoAway) {
  constexpr int64_t kFar = int64_t{1} << 32;
  const ArrayId t = local(2 * kFar, 0);
  nest.body = {loop(i, 4, store(t, i, number(1))),
               loop(j, 4, store(b, j, at(t, kFar + 1 + Index(j))))};
  after([&] { return fuse(nest, i, j); });
}

TEST_F(Fuse, RefusesOtherCountsAndLoopsThatAreApart) {
  nest.body = {loop(i, 4, store(a, i, number(1))), loop(j, 5, store(b, j, number(1))),
               loop(k, 4, store(c, k, number(1)))};
  EXPECT_EQ(refusal([&] { return fuse(nest, i, j); }), "i0 has 4 iterations, and i1 has 5");
  EXPECT_EQ(refusal([&] { return fuse(nest, i, k); }), "i2 does not directly follow i0");
}

class DistributeFour : public NestTest {
 protected:
  DistributeFour() {
    nest.body = {loop(
        l, 2,
        loop(i, 4,
             {store(a, i, number(1)), store(b, i, at(a, i)),
              loop(j, 2, store(c, 2 * i + j, at(b, i))), store(a, Index(i) + 50, number(2))}))};
  }
};

TEST_F(DistributeFour, AtAPivotLeavesTheOuterLoopWhole) {
  EXPECT_EQ(after([&] { return distribute(nest, i, {1}); }), R"(
for i3 < 2:
  for i0 < 4:
    a0[i0] = 1
  for i4 < 4:
    a1[i4] = a0[i4]
    for i1 < 2:
      a2[i1 + 2*i4] = a1[i4]
    a0[i4 + 50] = 2
)");
}

TEST_F(DistributeFour, OverInnerLoopsKeepsRunsOfStoresTogether) {
  EXPECT_EQ(after([&] { return distribute_over_inner_loops(nest, i); }), R"(
for i3 < 2:
  for i0 < 4:
    a0[i0] = 1
    a1[i0] = a0[i0]
  for i4 < 4:
    for i1 < 2:
      a2[i1 + 2*i4] = a1[i4]
  for i5 < 4:
    a0[i5 + 50] = 2
)");
}

TEST_F(DistributeFour, OverStatementsGivesALoopForEach) {
  Outcome outcome;
  after([&] { return outcome = distribute_over_statements(nest, i); });
  ASSERT_EQ(outcome.loops.size(), 4);
  for (size_t n = 0; n < 4; ++n) {
    EXPECT_EQ(nest.body[0].body[n].var, outcome.loops[n]);
    EXPECT_EQ(nest.body[0].body[n].body.size(), 1);
  }
}

TEST_F(DistributeFour, RefusesBadPivots) {
  for (const auto& pivots : std::vector<std::vector<size_t>>{{0}, {4}, {2, 2}, {3, 1}}) {
    EXPECT_EQ(refusal([&] { return distribute(nest, i, pivots); }),
              "the pivots do not ascend between the 4 statements of i0");
  }
}

TEST_F(Distribute, RefusesAsAWholeIfOnePivotCutsARecurrence) {
  nest.body = {loop(
      i, 4, {store(c, i, number(0)), store(a, i, at(b, i)), store(b, Index(i) + 1, at(a, i))})};
  EXPECT_EQ(refusal([&] { return distribute_over_statements(nest, i); }),
            "what is before statement 2 of i0 depends on the rest through a1");
  after([&] { return distribute(nest, i, {1}); });
}

TEST_F(Distribute, KeepsALoopsLocalWithItsUsers) {
  const ArrayId t = local(1);
  nest.body = {loop(i, 4, {store(c, i, number(0)), store(t, 0, at(b, i)), store(a, i, at(t, 0))})};
  nest.body[0].locals = {t};
  EXPECT_EQ(refusal([&] { return distribute(nest, i, {2}); }),
            "t3, which i0 declares, is used on both sides of statement 2");
  EXPECT_EQ(after([&] { return distribute(nest, i, {1}); }), R"(
for i0 < 4:
  a2[i0] = 0
for i4 < 4:
  int64 t3[1]
  t3[0] = a1[i4]
  a0[i4] = t3[0]
)");
}

}  // namespace
}  // namespace tenon::detail::loops
