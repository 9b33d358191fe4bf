#include <gtest/gtest.h>

#include <map>

#include "schedule/evaluate.hpp"
#include "schedule/promises.hpp"
#include "schedule/random_formula.hpp"

namespace tenon::detail {
namespace {

using Census = std::map<std::string, int>;

void count_features(const Schedule& scheduled, Census& census) {
  census["several kernels"] += scheduled.kernels.size() > 1 ? 1 : 0;
  census["more than three kernels"] += scheduled.kernels.size() > 3 ? 1 : 0;
  for (const FusedKernel& kernel : scheduled.kernels) {
    for (const auto& [step, strides] : kernel.steps) {
      if (step.kind == TENON_STEP_RECALL) {
        ++census["recall"];
      } else if (step.kind == TENON_STEP_REDUCE) {
        ++census[kernel.steps[step.args[1]].fields.flags == 0 ? "plain sum" : "vector sum"];
      } else if (step.kind == TENON_STEP_LOAD && step.operand >= kernel.inputs.size()) {
        ++census["load of an output"];
      }
    }
  }
}

TEST(RandomSchedules, KeepThePromisesAndAgreeWithTheirFormulas) {
  Census census;
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    const uint32_t operands = seed % 3 == 0 ? 4 : 8;
    const RandomFormula sample = random_formula(seed, {.max_arrays = operands, .max_volume = 160});
    for (const Target& target :
         {Target{operands, 0, 1}, Target{32, 600, 1}, Target{operands, 1 << 20, 64, 2}}) {
      const Schedule scheduled = schedule(sample.formula, target);
      std::string text = "seed " + std::to_string(seed) + "\n";
      for (const FusedKernel& kernel : scheduled.kernels) {
        text += to_string(kernel) + "\n";
        ASSERT_EQ(broken_promise(kernel, scheduled.arrays, target), "") << text;
      }
      ASSERT_EQ(wrong_result(sample, evaluate(scheduled, sample.arrays)), "") << text;
      count_features(scheduled, census);
    }
  }
  for (const char* feature : {"several kernels", "more than three kernels", "recall", "plain sum",
                              "vector sum", "load of an output"}) {
    EXPECT_GE(census[feature], 20) << feature;
  }
}

}  // namespace
}  // namespace tenon::detail
