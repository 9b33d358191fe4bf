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
  EXPECT_THAT(ran.out, HasSubstr("cases failed, with 2 causes."));
  EXPECT_GE(ran.passed, exp.passed);
  EXPECT_EQ(ran.passed + ran.failed + ran.barred, good.passed);
  EXPECT_THAT(file("r.json"), HasSubstr(R"("ending": "finished")"));
}

TEST_F(Running, AKernelThatKeepsHangingIsBarredInThatEntryAndDtypeUntilTheNextRun) {
  const std::string command = " tenon conform --op abs --dtype int8,int16 --tier kernel";
  const Ran good = here(faulty("none") + command);
  write("w.txt", "kernel.abs.int8.s*  the first ones hang\n");
  const Ran ran = here(faulty("hang_in_int8") + command +
                       " --timeout 3 --shrink 0 -j 3 --waivers w.txt --json r.json");
  EXPECT_THAT(ran.out, HasSubstr("it needs the int8 kernel of abs, which keeps hanging")) << ran;
  const Ran in_int8 = here(faulty("none") + " tenon conform --op abs --dtype int8 --tier kernel");
  // The second entry passes in both dtypes, and the first in int16.
  EXPECT_EQ(ran.passed, 2 * good.passed - in_int8.passed);

  write("w.txt", "kernel.abs.int8.*  all hang\n");
  const Ran waived = here("tenon report r.json --waivers w.txt");
  EXPECT_THAT(waived.out, HasSubstr("PASS (partial). Kernels that keep hanging were not called"));
  // Whichever cases hung are waived now, and the barred ones are not.
  std::string hung;
  std::istringstream lines(here("tenon report r.json --waivers w.txt --junit r.xml >/dev/null; "
                                "grep -F 'message=\"waived' r.xml | cut -d '\"' -f 2,4")
                               .out);
  for (std::string line; std::getline(lines, line);) {
    hung += line.replace(line.find('"'), 1, ".") + "  it hangs\n";
  }
  write("w.txt", hung);
  const Ran hidden = here("tenon report r.json --waivers w.txt");
  EXPECT_EQ(hidden.failed, 0);
  EXPECT_THAT(hidden.out, HasSubstr("FAIL (partial). No case failed, but the run is not complete"));

  write("w.txt", "");
  here("tenon report r.json --waivers w.txt --json r.json");
  EXPECT_EQ(here(faulty("two_entries") + " tenon conform --rerun-failed r.json").passed,
            in_int8.passed);
  const Ran rest = here(faulty("two_entries") + " tenon conform --resume r.json --shrink 0");
  EXPECT_EQ(rest.passed + rest.failed, 2 * good.passed) << rest;
  EXPECT_THAT(file("r.json"), HasSubstr(R"("partial": false)"));
}

TEST_F(Running, ALargeCaseGetsTheTimeOutAgainForEachMillionElements) {
  const Ran ran = here(faulty("segfault_and_hang") +
                       " tenon conform --timeout 2 --shrink 0 -j 2 --case "
                       "kernel.abs.float32.sample0_size1048579");
  EXPECT_THAT(ran.out, HasSubstr("time-out of 4 s")) << ran;
}

TEST_F(Running, CtrlCWhileAWorkerHangsInItsExitIsNoPassEvenAfterAResume) {
  const std::string command = kFloats + " --op neg -j 1 --json r.json";
  const Ran cut = here(faulty("interrupt_at_exit") + command);
  EXPECT_EQ(cut.status, 1) << cut;
  EXPECT_THAT(cut.out, HasSubstr("FAIL (partial)"));
  EXPECT_EQ(here("tenon report r.json r.json").status, 1);
  const Ran rest = here(faulty("abort_at_exit") + " tenon conform --resume r.json");
  EXPECT_THAT(rest.out, HasSubstr("FAILED runtime.exit.status")) << rest;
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
    EXPECT_THAT(text, HasSubstr("It was running kernel.abs.float32."));
  }
  // Now neg fails, so only cases that do not run again keep their passes.
  const Ran rest = here(faulty("shout") + " tenon conform --resume r.json --shrink 0");
  const Ran abs = here(faulty("none") + kFloats + " --op abs --tier kernel");
  EXPECT_EQ(rest.passed, cut.passed + abs.passed) << rest;
  EXPECT_THAT(file("r.json"), HasSubstr(R"("running": [])"));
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
  EXPECT_THAT(twice.out, HasSubstr("There is no report of shard 2."));
  EXPECT_EQ(here("tenon report 1.json").status, 1);
  here(command + " --shard 2/3 --json third.json");
  const Ran third = here("tenon report third.json --json merged.json");
  EXPECT_THAT(third.out, HasSubstr("There is no report of shards 1, 3."));
  EXPECT_EQ(here("tenon report merged.json").out, third.out);
  here(command + " --shard 2/2 --seed 5 --json 2.json");
  const Ran mixed = here("tenon report 1.json 2.json");
  EXPECT_EQ(mixed.status, 2);
  EXPECT_THAT(mixed.err, HasSubstr("different seeds: 0 and 5"));
}

TEST_F(Running, OneShardDoesNotPassAProfilesGate) {
  EXPECT_EQ(here("tenon conform --profile runtime --shard 1/9 --json 1.json").status, 0);
  const Ran ran = here("tenon report 1.json");
  EXPECT_EQ(ran.status, 1);
  EXPECT_THAT(ran.out, HasSubstr("The profile runtime is undecided"));
}

TEST_F(Running, NeitherAMergeNorAResumeTakesADeviceThatDescribesItselfOtherwise) {
  const std::string command = kFloats + " --op exp --shard ";
  here(faulty("none") + command + "1/2 --json 1.json");
  for (const auto& [fault, difference] :
       {std::pair("no_float64", "dtypes"), std::pair("declared_flushing", "declarations"),
        std::pair("small_buffers", "kernel tables or limits"),
        std::pair("no_neg", "kernel tables")}) {
    here(faulty(fault) + command + "2/2 --json 2.json");
    for (const Ran& ran : {here("tenon report 1.json 2.json"),
                           here(faulty(fault) + " tenon conform --resume 1.json")}) {
      EXPECT_EQ(ran.status, 2) << fault;
      EXPECT_THAT(ran.err, HasSubstr(std::string("different ") + difference));
    }
  }
}

TEST_F(Running, AFailureRunsAgainAfterTheCasesThatItNeeds) {
  const Ran first = here(faulty("neg_after_abs") +
                         " tenon conform -j 1 --shrink 600 --json r.json --case "
                         "kernel.exp.float32.smoke,kernel.abs.float32.smoke,"
                         "kernel.neg.float32.smoke,kernel.neg.int8.smoke");
  ASSERT_EQ(first.failed, 2) << first;
  const Ran again = here(faulty("neg_after_abs") + " tenon conform --rerun-failed r.json -j 4");
  EXPECT_EQ(again.failed, 2) << again;
  EXPECT_EQ(again.passed, 1);
}

TEST_F(Running, AFailedExitRunsAgain) {
  const Ran first = here(faulty("abort_at_exit") + kFloats + " --op neg --json r.json");
  ASSERT_EQ(first.failed, 1) << first;
  EXPECT_THAT(here(faulty("abort_at_exit") + " tenon conform --rerun-failed r.json").out,
              HasSubstr("FAILED runtime.exit.status"));
  EXPECT_EQ(here(faulty("none") + " tenon conform --rerun-failed r.json").status, 0);
}

TEST_F(Running, OnlyWhatFailedRunsAgain) {
  const Ran first =
      here(faulty("shout") + kFloats + " --op neg,exp --seed 3 --shrink 0 --json r.json");
  ASSERT_GT(first.failed, 0);
  const Ran again = here(faulty("none") + " tenon conform --rerun-failed r.json --json r.json");
  EXPECT_EQ(again.passed, first.failed) << again;
  EXPECT_THAT(again.out, HasSubstr("seed 3"));
  const Ran none = here(faulty("none") + " tenon conform --rerun-failed r.json");
  EXPECT_EQ(none.status, 2);
  EXPECT_THAT(none.err, HasSubstr("no case failed in that run"));
}

TEST_F(Running, AnotherPluginsReportDoesNotPassForThisOnes) {
  ASSERT_GT(here(faulty("shout") + kFloats + " --op neg --shrink 0 --json r.json").failed, 0);
  const Ran rerun = here("tenon conform --rerun-failed r.json");
  EXPECT_EQ(rerun.status, 2);
  EXPECT_THAT(rerun.err, HasSubstr("it is of the plugin faulty, but cpu is selected"));
  EXPECT_THAT(here(kFloats + " --op neg --baseline r.json").err,
              HasSubstr("the baseline is of the plugin faulty, and this run of cpu"));
}

TEST_F(Running, ARerunGoesOnWithoutTheCasesOfAKernelThatIsGone) {
  const std::string conform = faulty("shout") + " tenon conform --shrink 0 ";
  const Ran first = here(conform + "--op neg --tier kernel --level smoke --json r.json");
  const std::string rerun = conform + "--rerun-failed r.json";
  const Ran some = here("TENON_DISABLE_KERNELS=neg:float64 " + rerun);
  EXPECT_EQ(some.failed, first.failed - 1) << some;
  EXPECT_THAT(some.err, HasSubstr("no longer has 1 case"));
  const Ran all = here("TENON_DISABLE_KERNELS=neg " + rerun);
  EXPECT_EQ(all.status, 2);
  EXPECT_THAT(all.err, HasSubstr("no longer has any of the cases that failed"));
}

TEST_F(Running, AnOpWithoutAKernelDoesNotHideBehindOneThatHasIt) {
  const std::string conform =
      "TENON_BACKEND=reference TENON_DISABLE_KERNELS=exp tenon conform --op sqrt,exp ";
  const Ran smoke = here(conform + "--level smoke");
  EXPECT_EQ(smoke.status, 2);
  EXPECT_THAT(smoke.err, HasSubstr("--op exp: no case of it"));
  EXPECT_THAT(smoke.err, HasSubstr("--level smoke checks only"));
  const Ran whole = here(conform + "--dtype float32");
  EXPECT_EQ(whole.status, 1);
  EXPECT_THAT(whole.out, HasSubstr("No kernel ran for exp."));
  EXPECT_THAT(whole.out, HasSubstr(": exp ran on the host"));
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
