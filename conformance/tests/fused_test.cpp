// The checks of the compile extension: their bounds, and what a run says.
#include <cmath>

#include "fused/ranges.hpp"
#include "fused/trials.hpp"
#include "shell.hpp"

namespace tenon::testing {
namespace {

using namespace conformance;

const FusedOffer kEverything{[](uint32_t, DType) { return true; }, {8, 1 << 14, 16}};

/// What a kernel may store for `formula(x)`, on one float32.
Range range_of(float x, const std::function<int(KernelWriter&, int)>& formula,
               uint32_t numerics = 0) {
  KernelWriter k(kEverything, "one element");
  const int result = formula(k, k.load(k.array(kFloat32)));
  k.append(k.array(kFloat32), result);
  FusedTrials trials;
  k.finish(trials);
  Arrays& arrays = trials.at(0).runs.at(0);
  arrays[0].set(0, x);
  return permitted_stores(trials[0].schedule.kernels[0], arrays, numerics).at(0).values;
}

bool passes(const Range& range, double value) {
  HostArray got(kFloat32, {1});
  got.set(0, value);
  return range.admits(got, 0);
}

int exp_less_one(KernelWriter& k, int x) {
  return k.apply(TENON_OP_SUB, {k.apply(TENON_OP_EXP, {x}), k.constant(kFloat32, 1.0)});
}

TEST(FusedBounds, AChainOfRoundedOpsHasOneResult) {
  // (1 + 2^-12)^2 is 1 + 2^-11 + 2^-24, whose last term is lost unless the steps are contracted.
  const Range range = range_of(1 + 0x1p-12F, [](KernelWriter& k, int x) {
    return k.apply(TENON_OP_SUB, {k.apply(TENON_OP_MUL, {x, x}), k.constant(kFloat32, 1.0)});
  });
  EXPECT_TRUE(passes(range, 0x1p-11));
  EXPECT_FALSE(passes(range, 0x1p-11 + 0x1p-24));
}

TEST(FusedBounds, AFunctionsErrorSurvivesACancellationAndNoMore) {
  // exp may be off by 8 units of 2^-24, and is then rounded by at most one more.
  const Range range = range_of(0x1p-10F, exp_less_one);
  const double truth = std::expm1(0x1p-10);
  for (const double sign : {-1, 1}) {
    EXPECT_TRUE(passes(range, truth + sign * 0x7p-24));
    EXPECT_FALSE(passes(range, truth + sign * 0xap-24));
  }
}

TEST(FusedBounds, ADeclarationWidensOnlyTheOpsThatItNames) {
  constexpr uint32_t kDeclared = TENON_NUMERICS_APPROXIMATE_FUNCTIONS;
  const Range range = range_of(0x1p-10F, exp_less_one, kDeclared);
  EXPECT_TRUE(passes(range, std::expm1(0x1p-10) + 0x1p-16));
  EXPECT_FALSE(passes(range, std::expm1(0x1p-10) + 0x1p-14));
  const auto cube = [](KernelWriter& k, int x) {
    return k.apply(TENON_OP_MUL, {k.apply(TENON_OP_MUL, {x, x}), x});
  };
  EXPECT_FALSE(passes(range_of(3, cube, kDeclared), std::nextafter(27.0F, 28.0F)));
}

TEST(FusedBounds, AResultIsOpenOnlyWhereAnErrorCanCrossAPole) {
  const auto quotient = [](KernelWriter& k, int x) {
    return k.apply(TENON_OP_DIV, {x, exp_less_one(k, x)});
  };
  EXPECT_TRUE(range_of(0x1p-26F, quotient).open[0]);
  EXPECT_TRUE(passes(range_of(1, quotient), 1 / std::expm1(1.0)));
  EXPECT_FALSE(passes(range_of(1, quotient), 1.00001 / std::expm1(1.0)));
}

TEST(FusedBounds, APowerMayBeANumberAlthoughItIsNaNAtEveryCorner) {
  const auto power = [](KernelWriter& k, int x) {
    const int near_minus_one = k.apply(TENON_OP_ERF, {x});
    return k.apply(TENON_OP_POW, {near_minus_one, near_minus_one});
  };
  EXPECT_TRUE(passes(range_of(-HUGE_VALF, power), -1));
}

TEST(FusedBounds, RandomFormulasLeaveLittleOpen) {
  int64_t open = 0;
  int64_t all = 0;
  for (const FusedTrial& trial : random_trials(kEverything, 20, 128)) {
    for (const PermittedStore& store :
         permitted_stores(trial.schedule.kernels.at(0), trial.runs.at(0), 0)) {
      open += std::ranges::count(store.values.open, true);
      all += std::ssize(store.positions);
    }
  }
  EXPECT_LT(20 * open, all);
}

std::string faulty_sim(const std::string& fault) {
  return faulty(fault, "lib/tenon/libtenon_sim.so") + " tenon conform ";
}

TEST(FusedCases, AFailureShowsTheElementAndTheStepsAndItsRerunRepeatsIt) {
  const Ran ran =
      shell(faulty_sim("fused_tail_dropped") + "--case runtime.COMPILE_1.tails --seed 5");
  EXPECT_THAT(ran.out, HasSubstr("COMPILE-1: at step 5 in iteration [16], element 16 of operand 2 "
                                 "was not written"));
  EXPECT_THAT(ran.out, HasSubstr("LOOP 17"));
  const Ran again = shell(faulty("fused_tail_dropped", "lib/tenon/libtenon_sim.so") + " " +
                          line_after(ran.out, "rerun: "));
  EXPECT_EQ(line_after(again.out, "COMPILE-1: "), line_after(ran.out, "COMPILE-1: "));
}

TEST(FusedCases, ADeclineIsASkipWithItsReason) {
  for (const auto& [fault, reason] :
       {std::pair("fused_without_a_compiler", "`compile` declined: there is no compiler"),
        std::pair("fused_without_copy", "`supports` takes copy for no dtype"),
        std::pair("fused_first_kernel_declined", "`compile` declined 1 of 5 fused kernels")}) {
    const Ran ran = shell(faulty_sim(fault) + "--case runtime.COMPILE_1.recall");
    EXPECT_EQ(ran.skipped, 1) << ran;
    EXPECT_THAT(ran.out, HasSubstr(reason));
  }
}

TEST(FusedCases, OnlyAPluginWithTheExtensionHasThem) {
  const std::string list = " tenon conform --tier runtime --list";
  EXPECT_THAT(shell("TENON_BACKEND=sim" + list).out, HasSubstr("runtime.COMPILE_3.streams"));
  EXPECT_THAT(shell("TENON_BACKEND=reference" + list).out, Not(HasSubstr("COMPILE")));
  EXPECT_THAT(shell("tenon backends").out, ::testing::ContainsRegex("extensions: .*tenon.compile"));
}

}  // namespace
}  // namespace tenon::testing
