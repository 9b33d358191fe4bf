// That `./dev faults` counts a mutant as caught only for its own mistake.
#include "faults/trial.hpp"

#include "shell.hpp"

namespace tenon::testing {
namespace {

using faults::Branch;
using faults::Mistake;
using faults::Mutant;
using faults::Trial;

Trial in_neg(Mistake mistake) {
  return trial_of(Mutant{.op = TENON_OP_NEG, .dtype = TENON_INT8, .mistake = mistake});
}

Ran run(const std::string& fault, const Trial& trial) {
  return shell(faulty(fault) + " tenon conform -j 1 --fail-fast --shrink 0 " + trial.flags);
}

TEST(Mutants, AreNotCaughtByAFailureOfAnotherKind) {
  const std::array trials = {in_neg(Mistake::wrong_last), in_neg(Mistake::write_after),
                             in_neg(Mistake::failure)};
  for (const Trial& made : trials) {
    const Ran ran = run(made.name, made);
    for (const Trial& trial : trials) {
      EXPECT_EQ(trial.is_shown_by(ran.out), &trial == &made) << trial.name << '\n' << ran;
    }
  }
  const Ran crashed = run("crash", trials[0]);
  EXPECT_EQ(crashed.failed, 1);
  EXPECT_FALSE(trials[0].is_shown_by(crashed.out));
}

TEST(Mutants, HaveAControlThatTakesTheSameBranchAndPasses) {
  const Trial trial = in_neg(Mistake::wrong_last);
  const std::optional<Mutant> control = Mutant::parse(trial.control);
  ASSERT_TRUE(control.has_value());
  EXPECT_EQ(control->op, TENON_OP_NEG);
  EXPECT_EQ(run(trial.control, trial).status, 0);
}

TEST(Mutants, ThatKeepTheLastCallUnderHalfAKeyAreCaughtWithinOneCase) {
  for (const Branch branch : {Branch::cached_strides, Branch::cached_shape, Branch::cached_batch,
                              Branch::cached_attribute, Branch::cached_contents}) {
    const Mutant mutant{
        .op = TENON_OP_SOFTMAX, .dtype = TENON_FLOAT32, .branch = branch, .number = 1};
    const Ran ran =
        shell(faulty(mutant.name()) +
              " tenon conform --shrink 0 --case kernel.softmax.float32.sample0_siblings");
    EXPECT_THAT(ran.out, HasSubstr("right after a call that differed only in")) << mutant.name();
  }
}

TEST(Mutants, AreCaughtInASingleElementALongBatchAndAnOptionalInput) {
  for (const char* name :
       {"mutant:37:8:single:2:0:any:wrong_last:0", "mutant:76:6:larger:0:4096:contiguous:failure:0",
        "mutant:100:7:larger:0:4096:contiguous:shared_accumulator:0",
        "mutant:103:4:larger:0:4096:general:dirty_accumulator:0",
        "mutant:96:7:cached_strides:3:1:any:changed_input:0"}) {
    const std::optional<Mutant> mutant = Mutant::parse(name);
    ASSERT_TRUE(mutant.has_value()) << name;
    const Trial trial = trial_of(*mutant);
    EXPECT_TRUE(trial.is_shown_by(run(name, trial).out)) << name;
  }
}

}  // namespace
}  // namespace tenon::testing
