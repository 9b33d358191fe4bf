// How a run goes: crashes, hangs, interrupts, parts of a run, and what is found out about a
// failure.
#include "shell.hpp"

namespace tenon::testing {
namespace {

using ::testing::ContainsRegex;

const std::string kFloats = " tenon conform --level smoke --dtype float32";

class Running : public InFolder {};

TEST_F(Running, APluginThatSegfaultsInOneKernelAndHangsInAnotherYieldsAFullReport) {
  const std::string command = kFloats + " --op neg,abs,exp --timeout 3 --shrink 0 -j 4";
  const Ran good = here(faulty("none") + kFloats + " --op neg,abs,exp");
  const Ran exp = here(faulty("none") + kFloats + " --op exp");
  const Ran ran = here(faulty("segfault_and_hang") + command + " --json r.json");
  EXPECT_EQ(ran.status, 1);
  EXPECT_THAT(ran.out, ContainsRegex("killed by SIGSEGV [^\n]* in the plugin's `run` of neg"))
      << ran;
  EXPECT_THAT(ran.out, HasSubstr("time-out of 3 s: the worker was in the plugin's `run` of abs"));
  EXPECT_THAT(ran.out, HasSubstr("cases failed, with 2 causes.\n"));
  EXPECT_GE(ran.passed, exp.passed);
  EXPECT_EQ(ran.passed + ran.failed + ran.skipped, good.passed);
  EXPECT_THAT(file("r.json"), HasSubstr(R"("partial": false)"));
}

TEST_F(Running, AKernelThatKeepsHangingIsNotCalledAgain) {
  const Ran ran =
      here(faulty("segfault_and_hang") +
           " tenon conform --op abs --dtype int8 --tier kernel --timeout 3 --shrink 0 -j 3");
  EXPECT_LE(ran.failed, 5) << ran;
  EXPECT_THAT(ran.out, HasSubstr("it needs the kernel of abs, which keeps hanging"));
}

TEST_F(Running, CrashesInOneFunctionOfTheTablesAreOneCause) {
  const Ran ran =
      here(faulty("abort_in_download") +
           " tenon conform --shrink 0 --case op.neg.float32.sample0,op.exp.float32.sample0");
  EXPECT_THAT(ran.out, ContainsRegex("SIGABRT [^\n]* in the plugin's `download`")) << ran;
  EXPECT_THAT(ran.out, HasSubstr("2 cases failed, with 1 cause."));
}

TEST_F(Running, CtrlCLeavesAPartialReportFromWhichItResumes) {
  const std::string command = kFloats + " --op neg,abs --tier kernel -j 1";
  const Ran cut =
      here(faulty("interrupt") + command + " --json r.json --junit r.xml --html r.html");
  EXPECT_EQ(cut.status, 1);
  EXPECT_GT(cut.passed, 0) << cut;
  EXPECT_EQ(cut.failed, 0);
  for (const std::string& text : {cut.out, file("r.json"), file("r.xml"), file("r.html")}) {
    EXPECT_THAT(text, HasSubstr("FAIL (partial)"));
    EXPECT_THAT(text, HasSubstr("The run was interrupted"));
  }
  // Now neg fails, so only cases that do not run again keep their passes.
  const Ran rest = here(faulty("shout") + " tenon conform --resume r.json --shrink 0");
  const Ran abs = here(faulty("none") + kFloats + " --op abs --tier kernel");
  EXPECT_EQ(rest.passed, cut.passed + abs.passed) << rest;
  EXPECT_THAT(file("r.json"), HasSubstr(R"("partial": false)"));
}

TEST_F(Running, ABudgetEndsItEarlyAndSaysSo) {
  const Ran ran =
      here("tenon conform --op neg --dtype float32 --budget 0.000001 -j 1 --json r.json");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_THAT(ran.out, HasSubstr("PASS (partial). The budget ran out"));
  EXPECT_GT(here("tenon conform --resume r.json").passed, ran.passed);
  const Ran other = here("TENON_BACKEND=reference tenon conform --resume r.json");
  EXPECT_EQ(other.status, 2);
  EXPECT_THAT(other.err, HasSubstr("different plugins: cpu and reference"));
}

TEST_F(Running, ShardsMergeIntoWhatOneRunFinds) {
  const std::string command = faulty("shout") + kFloats + " --op neg,exp --shrink 0";
  const Ran first = here(command + " --shard 1/2 --json 1.json");
  EXPECT_THAT(first.out, HasSubstr("This is shard 1 of 2"));
  here(command + " --shard 2/2 --json 2.json");
  EXPECT_EQ(here("tenon report 2.json 1.json").out, here(command).out);
}

TEST_F(Running, AMergeFailsIfAShardIsMissingOrOfAnotherRun) {
  const std::string command = kFloats + " --op exp";
  EXPECT_EQ(here(command + " --shard 1/2 --json 1.json").status, 0);
  const Ran twice = here("tenon report 1.json 1.json");
  EXPECT_EQ(twice.status, 1);
  EXPECT_THAT(twice.out, HasSubstr("do not cover the run"));
  here(command + " --shard 2/2 --seed 5 --json 2.json");
  const Ran mixed = here("tenon report 1.json 2.json");
  EXPECT_EQ(mixed.status, 2);
  EXPECT_THAT(mixed.err, HasSubstr("different seeds: 0 and 5"));
}

TEST_F(Running, OnlyWhatFailedRunsAgain) {
  const Ran first =
      here(faulty("shout") + kFloats + " --op neg,exp --seed 3 --shrink 0 --json r.json");
  ASSERT_GT(first.failed, 0);
  const Ran again = here(faulty("none") + " tenon conform --rerun-failed r.json --json r.json");
  EXPECT_EQ(again.passed, first.failed) << again;
  EXPECT_THAT(again.out, HasSubstr("seed 3"));
  EXPECT_EQ(here("tenon conform --rerun-failed r.json").status, 2);
}

TEST_F(Running, FuzzingPrintsItsSeedAndItsFailuresRunAgain) {
  const Ran ran = here(
      faulty("strided_rows") +
      " tenon conform --op sub --dtype float32 --tier kernel --fuzz 600 --fail-fast --shrink 0");
  ASSERT_EQ(ran.failed, 1) << ran;
  const std::string seed = line_after(ran.out, "from --seed ");
  EXPECT_THAT(ran.out, HasSubstr("--seed " + seed + " --case kernel.sub.float32.fuzz"));
  const Ran again =
      here(faulty("strided_rows") + " " + line_after(ran.out, "rerun: ") + " --shrink 0");
  EXPECT_EQ(line_after(again.out, "sub: "), line_after(ran.out, "sub: "));
}

TEST_F(Running, AFailureIsShrunkAndItsFileReplaysIt) {
  const Ran ran = here(faulty("strided_rows") +
                       " tenon conform --op sub --dtype float32 --tier kernel "
                       "--gtest_filter='*stepped*' --shrink 600 --artifacts 'my files'");
  EXPECT_THAT(ran.out, HasSubstr("with 1 cause."));
  EXPECT_THAT(
      line_after(ran.out, "It fails only when "),
      ContainsRegex("^input 1 .b. is not contiguous .[a-z_]+., and a size is 6 rather than 5.$"))
      << ran;
  const std::string replay = " " + line_after(ran.out, "replay: ");
  const Ran broken = here(faulty("strided_rows") + replay);
  EXPECT_EQ(broken.status, 1) << broken;
  EXPECT_THAT(broken.out, HasSubstr("failed: KERNEL-1"));
  EXPECT_EQ(here(faulty("none") + replay).status, 0);
}

TEST_F(Running, OpsThatFailThroughABrokenKernelShareItsCause) {
  const Ran ran = here(faulty("shout") + " tenon conform --dtype float32 --op neg,cos --shrink 0");
  EXPECT_THAT(ran.out, HasSubstr("also of cos")) << ran;
  EXPECT_THAT(ran.out, HasSubstr("with 1 cause."));
}

}  // namespace
}  // namespace tenon::testing
