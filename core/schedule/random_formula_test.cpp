#include "schedule/random_formula.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "schedule/phases.hpp"
#include "schedule/testing.hpp"
#include "schedule/value_bounds.hpp"

namespace tenon::detail {
namespace {

struct Coverage {
  std::set<uint32_t> ops;
  std::set<uint32_t> combiners;
  std::set<DType> dtypes;
};

/// Of the terms that reach a store.
Coverage coverage_of(const FormulaChoices& choices, uint64_t seeds) {
  Coverage coverage;
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    const Formula formula = random_formula(seed, choices).formula;
    EXPECT_FALSE(formula.stores.empty());
    EXPECT_LE(formula.arrays.size(), choices.max_arrays);
    EXPECT_LE(product(formula.sizes), choices.max_volume);
    const Phases phases = phases_of(formula);
    for (size_t t = 0; t < formula.terms.size(); ++t) {
      const Formula::Term& term = formula.terms[t];
      if (phases.terms[t].live) {
        coverage.dtypes.insert(term.dtype);
        if (term.args[0] >= 0) {
          (term.kind == Formula::Kind::apply ? coverage.ops : coverage.combiners).insert(term.op);
        }
      }
    }
  }
  return coverage;
}

TEST(RandomFormulas, HaveEveryOpCombinerAndDType) {
  const Coverage coverage = coverage_of({.max_volume = 16}, 400);
  EXPECT_EQ(coverage.ops.size(), 41);
  EXPECT_EQ(coverage.combiners.size(), 4);
  EXPECT_EQ(coverage.dtypes.size(), kAllDTypes.size());
}

TEST(RandomFormulas, HaveOnlyWhatIsSupported) {
  const auto supports = [](uint32_t op, DType dtype) {
    return (dtype == kInt32 || dtype == kFloat16) && (op == TENON_OP_COPY || op == TENON_OP_SUB);
  };
  const Coverage coverage = coverage_of({supports, 2, 16}, 100);
  EXPECT_EQ(coverage.ops, std::set<uint32_t>{TENON_OP_SUB});
  EXPECT_EQ(coverage.dtypes, (std::set{kInt32, kFloat16}));
  EXPECT_THROW(random_formula(0, {[](uint32_t, DType) { return false; }}), ValueError);
}

TEST(RandomFormulas, AreJudgedOnStoredAndUntouchedElements) {
  FormulaBuilder f({2, 2}, 0b10);
  f.store(f.sum(f.load()), {2, 0});
  RandomFormula sample{f.formula, {{kFloat32, {4}}, {kFloat32, {3}}}, {0, 0.25}};
  for (int64_t i = 0; i < 4; ++i) {
    sample.arrays[0].set(i, 1 << i);
  }
  const auto judged = [&](std::array<double, 3> sums) {
    std::vector<HostArray> results = sample.arrays;
    for (int64_t i = 0; i < 3; ++i) {
      results[1].set(i, sums[i]);
    }
    return wrong_result(sample, results);
  };
  EXPECT_EQ(judged({3, 0, 12.25}), "");
  EXPECT_EQ(judged({3, 0, 12.5}), "element 2 of array 1 is 12.5, but should be 12");
  EXPECT_EQ(judged({std::nan(""), 0, 12}), "element 0 of array 1 is nan, but should be 3");
  EXPECT_EQ(judged({3, -0.0, 12}), "element 1 of array 1 is -0, but should have stayed 0");
}

TEST(ValueBounds, OfAnOpWithoutARuleAreUnknown) {
  const std::vector<ValueBounds> args(2, {kFloat32, 1, 2});
  EXPECT_TRUE(bounds_of_apply(TENON_OP_DIV, kFloat32, args));
  EXPECT_FALSE(bounds_of_apply(TENON_OP_MATMUL, kFloat32, args));
  EXPECT_FALSE(bounds_of_apply(TENON_OP_SOFTMAX, kFloat32, std::span(args).first(1)));
}

}  // namespace
}  // namespace tenon::detail
