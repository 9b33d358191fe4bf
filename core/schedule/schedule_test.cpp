#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "schedule/evaluate.hpp"
#include "schedule/promises.hpp"
#include "schedule/random_formula.hpp"
#include "schedule/testing.hpp"

namespace tenon::detail {
namespace {

constexpr Target kHostLike{32, 256 << 10, 8};
constexpr Target kGpuLike{32, 16 << 10, 2048};

/// Such as "P64 {V10 V10} | PV8": each kernel's loops, with P for PARALLEL and V for VECTOR.
std::string outline(const FormulaBuilder& builder, const Target& target) {
  std::string text;
  for (const FusedKernel& kernel : schedule(builder.formula, target).kernels) {
    text += text.empty() ? "" : " | ";
    std::vector<bool> has_loops = {true};
    std::string gap;
    for (const auto& [step, strides] : kernel.steps) {
      if (step.kind == TENON_STEP_LOOP) {
        text += fmt::format("{}{}{}{}", has_loops.back() ? gap : " {",
                            (step.flags & TENON_LOOP_PARALLEL) != 0 ? "P" : "",
                            (step.flags & TENON_LOOP_VECTOR) != 0 ? "V" : "", step.count);
        gap = " ";
        has_loops.back() = true;
        has_loops.push_back(false);
      } else if (step.kind == TENON_STEP_END) {
        text += has_loops.back() ? "}" : "";
        has_loops.pop_back();
      }
    }
  }
  return text;
}

std::vector<TenonStep> steps_with(const Schedule& scheduled, uint32_t kind, uint32_t op = 0) {
  std::vector<TenonStep> found;
  for (const FusedKernel& kernel : scheduled.kernels) {
    for (const auto& [step, strides] : kernel.steps) {
      if (step.kind == kind && step.op == op) {
        found.push_back(step);
      }
    }
  }
  return found;
}

/// Runs it on multiples of 1/4 from 1/4 to 2.
Schedule checked_schedule(const FormulaBuilder& builder, const Target& target) {
  RandomFormula sample{builder.formula};
  uint32_t next = 1;
  for (const Formula::Array& array : sample.formula.arrays) {
    HostArray& data = sample.arrays.emplace_back(array.dtype, std::vector{array.length});
    for (int64_t i = 0; i < array.length; ++i) {
      data.set(i, (1 + ((next = next * 1664525 + 1013904223) >> 29)) / 4.0);
    }
    sample.tolerances.push_back(1e-5);
  }
  Schedule scheduled = schedule(sample.formula, target);
  for (const FusedKernel& kernel : scheduled.kernels) {
    EXPECT_EQ(broken_promise(kernel, scheduled.arrays, target), "") << to_string(kernel);
  }
  EXPECT_EQ(wrong_result(sample, evaluate(scheduled, sample.arrays)), "");
  return scheduled;
}

TEST(Schedules, MergeDenseDimensionsInAnyOrderIntoOneLoop) {
  FormulaBuilder f({8, 64, 5, 7});
  const Dims channels_last = {2240, 1, 448, 64};
  f.store(f.apply(TENON_OP_GELU, f.load(channels_last)), channels_last);
  EXPECT_EQ(outline(f, kHostLike), "PV17920");
  f.store(f.apply(TENON_OP_ADD, 1, f.load({0, 1, 0, 0})), channels_last);
  EXPECT_EQ(outline(f, kHostLike), "P280 {PV64}");
}

TEST(Schedules, VectoriseWhereMostOperandsAreDense) {
  FormulaBuilder f({101, 211});
  const int32_t a = f.load({1, 101});
  f.store(f.apply(TENON_OP_ADD, a, f.load()));
  EXPECT_EQ(outline(f, kHostLike), "P101 {PV211}");
  f.store(f.apply(TENON_OP_ADD, a, f.load({1, 101})), {1, 101});
  EXPECT_EQ(outline(f, kHostLike), "P211 {PV101}");
}

TEST(Schedules, AvoidATinyVectorLoop) {
  FormulaBuilder bias({1000, 3});
  const int32_t x = bias.load();
  bias.store(bias.apply(TENON_OP_ADD, x, bias.load({0, 1})));
  EXPECT_EQ(outline(bias, kHostLike), "PV1000 {3}");
  FormulaBuilder rows({1000, 3}, 0b10);
  rows.store(rows.sum(rows.load()), {1, 0});
  EXPECT_EQ(outline(rows, kHostLike), "PV1000 {3}");
  FormulaBuilder columns({1000, 3}, 0b01);
  columns.store(columns.sum(columns.load()), {0, 1});
  EXPECT_EQ(outline(columns, kHostLike), "P3 {V1000}");
}

TEST(Schedules, RecallTheExponentialsOfASoftmaxInPlace) {
  FormulaBuilder f({4, 20}, 0b10);
  f.overwrite(0, f.softmax(f.load()));
  const Schedule scheduled = checked_schedule(f, kHostLike);
  ASSERT_EQ(scheduled.kernels.size(), 1);
  EXPECT_EQ("\n" + to_string(scheduled.kernels[0]), R"(
  0  LOOP 4, PARALLEL
  1    LOOP 20, VECTOR
  2      LOAD float32 operand 0, strides [20, 1]
  3      REDUCE float32 max 2, over loop 1
  4    END
  5    LOOP 20, VECTOR
  6      LOAD float32 operand 0, strides [20, 1]
  7      APPLY float32 sub 6, 3
  8      APPLY float32 exp 7
  9      REDUCE float32 sum 8, over loop 5
 10    END
 11    LOOP 20, VECTOR
 12      RECALL float32 8
 13      APPLY float32 div 12, 9
 14      STORE 13 to operand 0, strides [20, 1]
 15    END
 16  END
)");
}

TEST(Schedules, ComputeAgainWhatDoesNotFitAndKeepTheCostliest) {
  FormulaBuilder f({4, 20}, 0b10);
  const int32_t root = f.apply(TENON_OP_SQRT, f.load());
  const int32_t power = f.apply(TENON_OP_EXP, 0);
  const int32_t top = f.reduce(TENON_COMBINE_MAX, f.apply(TENON_OP_ADD, root, power));
  f.store(f.apply(TENON_OP_DIV, root, f.apply(TENON_OP_ADD, power, top)));
  for (const auto& [bytes, powers, roots] : {std::array{160U, 1U, 1U}, {159, 1, 2}, {79, 2, 2}}) {
    const Schedule scheduled = checked_schedule(f, {32, bytes});
    EXPECT_EQ(steps_with(scheduled, TENON_STEP_APPLY, TENON_OP_EXP).size(), powers);
    EXPECT_EQ(steps_with(scheduled, TENON_STEP_APPLY, TENON_OP_SQRT).size(), roots);
  }
}

TEST(Schedules, ComputeARowsStatisticsOnceOutsideItsPasses) {
  FormulaBuilder f({64, 32}, 0b10);
  const int32_t x = f.load();
  const int32_t count = f.constant(32);
  const int32_t centred = f.apply(TENON_OP_SUB, x, f.apply(TENON_OP_DIV, f.sum(x), count));
  const int32_t spread = f.apply(TENON_OP_SQRT, f.sum(f.apply(TENON_OP_MUL, centred, centred)));
  f.store(f.apply(TENON_OP_MUL, centred, spread));
  f.store(spread, {1, 0});
  EXPECT_EQ(outline(f, kHostLike), "P64 {V32 V32 V32}");
  const Schedule scheduled = checked_schedule(f, kHostLike);
  for (const uint32_t op : {TENON_OP_DIV, TENON_OP_SQRT}) {
    const std::vector<TenonStep> steps = steps_with(scheduled, TENON_STEP_APPLY, op);
    ASSERT_EQ(steps.size(), 1);
    EXPECT_EQ(steps[0].depth, 1);
  }
  EXPECT_THAT(steps_with(scheduled, TENON_STEP_RECALL), testing::IsEmpty());
}

TEST(Schedules, LoadEverythingOnceBeforeStoresInPlace) {
  FormulaBuilder f({50});
  const int32_t a = f.load();
  const int32_t b = f.load();
  f.overwrite(a, b);
  f.overwrite(b, f.apply(TENON_OP_ADD, a, b));
  EXPECT_EQ(steps_with(checked_schedule(f, kHostLike), TENON_STEP_LOAD).size(), 2);
}

TEST(Schedules, DelayAStoreInPlaceUntilNoPassLoadsWhatItOverwrites) {
  FormulaBuilder f({3, 64}, 0b10);
  const int32_t x = f.load();
  const int32_t running = f.load({1, 0});
  f.overwrite(x, f.apply(TENON_OP_NEG, x));
  f.overwrite(running, f.reduce(TENON_COMBINE_MAX, x));
  f.store(f.apply(TENON_OP_MUL, f.softmax(x), running));
  EXPECT_EQ(checked_schedule(f, kHostLike).kernels.size(), 1);
  EXPECT_EQ(checked_schedule(f, {32, 0, 64, 2}).kernels.size(), 6);
}

FormulaBuilder sum_of(const Dims& sizes, uint32_t reduced, const Dims& strides_of_sums) {
  FormulaBuilder f(sizes, reduced);
  f.store(f.sum(f.load()), strides_of_sums);
  return f;
}

TEST(Schedules, SplitALongSumForTheTargetsParallelism) {
  EXPECT_EQ(outline(sum_of({256, 512}, 0b11, {0, 0}), {}), "V131072");
  EXPECT_EQ(outline(sum_of({256, 512}, 0b11, {0, 0}), kHostLike), "P8 {V16384} | V8");
  EXPECT_EQ(outline(sum_of({1000}, 0b1, {0}), kGpuLike), "V1000");
  // It is a prime.
  EXPECT_EQ(outline(sum_of({131071}, 0b1, {0}), kHostLike), "P8 {V16383} | V7 | V9");
}

TEST(Schedules, SumColumnsAFewRowsAtATime) {
  EXPECT_EQ(outline(sum_of({4096, 768}, 0b01, {0, 1}), kHostLike),
            "P128 {PV768 {32}} | PV768 {128}");
  EXPECT_EQ(outline(sum_of({40, 768}, 0b01, {0, 1}), kHostLike), "PV768 {40}");
}

TEST(Schedules, SplitABatchNormsSumsOnlyWhereTheChannelsAreTooFew) {
  const FormulaBuilder f = sum_of({32, 64, 56, 56}, 0b1101, {0, 1, 0, 0});
  EXPECT_EQ(outline(f, kHostLike), "P64 {32 {V3136}}");
  EXPECT_EQ(outline(f, kGpuLike), "P32 {P64 {V3136}} | PV64 {32}");
}

TEST(Schedules, CountInSixtyFourBits) {
  FormulaBuilder f({1 << 20, 1 << 14});
  f.store(f.apply(TENON_OP_NEG, f.load()));
  EXPECT_EQ(outline(f, kHostLike), "PV17179869184");
  const Schedule sums = schedule(sum_of({1 << 22, 1 << 21}, 0b11, {0, 0}).formula, kGpuLike);
  EXPECT_THAT(to_string(sums.kernels.at(0)), testing::HasSubstr("strides [8589934592, 1]"));
}

TEST(Schedules, DistributeOrDoNotSplitWhenOperandsRunOut) {
  FormulaBuilder f({64}, 0b1);
  const int32_t x = f.load();
  int32_t total = f.sum(x);
  for (int n = 2; n <= 6; ++n) {
    total = f.apply(TENON_OP_ADD, total, f.sum(f.apply(TENON_OP_MUL, x, f.constant(n))));
  }
  f.store(total, {0});
  EXPECT_EQ(checked_schedule(f, {32, 0, 4, 2}).kernels.size(), 2);
  // Its last kernel would load six sums.
  EXPECT_EQ(checked_schedule(f, {4, 0, 4, 2}).kernels.size(), 1);

  FormulaBuilder g({64}, 0b1);
  const int32_t y = g.load();
  for (const uint32_t combiner : {TENON_COMBINE_SUM, TENON_COMBINE_MAX, TENON_COMBINE_MIN}) {
    g.store(g.reduce(combiner, y), {0});
  }
  EXPECT_GT(checked_schedule(g, {4, 0, 4, 2}).kernels.size(), 2);
}

TEST(Schedules, OfNoDimensionsHaveNoLoops) {
  FormulaBuilder f({});
  f.store(f.apply(TENON_OP_NEG, f.load()));
  f.store(0);
  const Schedule scheduled = checked_schedule(f, kHostLike);
  ASSERT_EQ(scheduled.kernels.size(), 1);
  EXPECT_EQ(scheduled.kernels[0].steps.size(), 4);
}

TEST(Schedules, KeepConstantsApartThatCompareEqual) {
  FormulaBuilder f({2});
  f.store(f.constant(0.0));
  f.store(f.constant(-0.0));
  EXPECT_EQ(steps_with(checked_schedule(f, {}), TENON_STEP_CONSTANT).size(), 2);
}

TEST(Schedules, RefuseAFormulaThatBreaksItsOwnRules) {
  FormulaBuilder f({4, 4});
  f.store(f.load(), {1, 1});
  EXPECT_THAT([&] { schedule(f.formula, {}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("cannot be scheduled")));
  FormulaBuilder g({4});
  for (int n = 0; n < 3; ++n) {
    g.store(g.load());
  }
  EXPECT_THAT([&] { schedule(g.formula, {4}); },
              testing::ThrowsMessage<ValueError>(testing::HasSubstr("has 6 arrays")));
}

}  // namespace
}  // namespace tenon::detail
