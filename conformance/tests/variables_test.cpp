// TENON_VALIDATE, TENON_DISABLE_KERNELS and TENON_OPTIONS, through the `tenon` command.
#include "shell.hpp"

namespace tenon::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;

const std::string kConform = " tenon conform --shrink 0 --jobs 1 ";
const std::string kOneCase = kConform + "--case op.add.float32.sample0";

TEST(Validation, NamesTheRuleThatAFaultyPluginBreaks) {
  const std::array<std::string, 4> faults[] = {
      {"free_memory_in_the_name", "sim", "DEVICE_1.same_answers", "DEVICE-1 in `describe`"},
      {"fails_without_a_cause", "reference", "ABI_3.causes", "ABI-3 in `allocate`"},
      {"throws", "reference", "ABI_3.causes", "ABI-3 in `allocate`: it let an exception out"},
      {"small_buffers_share_a_block", "reference", "ALLOC_1.disjoint", "ALLOC-1 in `allocate`"},
      {"header_before_the_buffer", "reference", "ALLOC_2.aligned", "ALLOC-2 in `allocate`"},
      {"pinned_aligned_to_16", "sim", "ALLOC_9.ordinary", "ALLOC-9 in `allocate_pinned`"},
      {"synchronize_only_submits", "sim", "STREAM_2.synchronize_waits", "STREAM-2 in `stream_sync"},
      {"stream_seems_idle", "sim", "STREAM_2.synchronize_waits", "STREAM-2 in `stream_query`"},
      {"R10_failure_sticks", "sim", "STREAM_3.clears", "STREAM-3 in `run`"},
      {"callback_runs_twice", "sim", "STREAM_4.runs_once", "STREAM-4"},
      {"R4_early_event", "sim", "EVENT_1.each_recording", "EVENT-1 in `event_query`"},
      {"event_starts_unsignalled", "sim", "EVENT_1.never_recorded", "EVENT-1 in `event_query`"}};
  for (const auto& [fault, base, rule, broken] : faults) {
    const Ran ran = shell(faulty(fault, "lib/tenon/libtenon_" + base + ".so") +
                          " TENON_VALIDATE=1" + kConform + "--case runtime." + rule);
    EXPECT_NE(ran.status, 0) << fault;
    EXPECT_THAT(ran.out + ran.err,
                ContainsRegex("TENON_VALIDATE: [a-z]+ plugin[ a-z]* broke " + broken))
        << fault;
    EXPECT_THAT(ran.err, Not(HasSubstr("the host broke ALLOC-4"))) << fault;
    EXPECT_THAT(ran.out, Not(HasSubstr("was killed by"))) << fault;
  }
}

class NoFalseAlarm : public ::testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(On, NoFalseAlarm, ::testing::Values("cpu", "sim", "npu"),
                         [](const auto& test) { return test.param; });

TEST_P(NoFalseAlarm, InTheRulesTheModelsOrAShareOfTheOps) {
  const std::string start = std::string("TENON_VALIDATE=1 TENON_BACKEND=") + GetParam();
  for (const std::string& command :
       {start + " GTEST_TOTAL_SHARDS=199 GTEST_SHARD_INDEX=0" + kConform + "--tier kernel,op",
        start + kConform + "--tier runtime",
        start + kConform + "--case model.mlp.float32.train,model.transformer.float32.train"}) {
    const Ran ran = shell(command);
    EXPECT_EQ(ran.status, 0) << ran;
    EXPECT_GT(ran.passed, 0) << ran;
    EXPECT_THAT(ran.out, AllOf(HasSubstr("TENON_VALIDATE is on"), HasSubstr("PASS (partial)")));
    EXPECT_THAT(ran.out + ran.err, Not(HasSubstr(" broke ")));
  }
}

std::string switched_off(const std::string& list) {
  return line_after(
      shell("TENON_BACKEND=sim TENON_DISABLE_KERNELS='" + list + "' tenon backends").out,
      "TENON_DISABLE_KERNELS switches off ");
}

TEST(DisabledKernels, AreChosenByOpDTypeEntryOrPatternFromLeftToRight) {
  EXPECT_EQ(switched_off("add, swiglu"), "add@4, swiglu@40");
  EXPECT_EQ(switched_off("scatter"), "scatter@37, scatter@38");
  EXPECT_EQ(switched_off("sim.scatter@38"), "scatter@38");
  EXPECT_EQ(switched_off("exp:*float16"), "exp:float16@23, exp:bfloat16@23");
  EXPECT_EQ(switched_off("@4-6,-sub"), "add@4, mul@6");
  EXPECT_EQ(switched_off("erf*"), "erf@30, erfc@31");
  EXPECT_EQ(switched_off("-@1-99"), "copy@0");
}

TEST(DisabledKernels, KeepTheNamesOfTheOtherEntriesCases) {
  const Ran ran = shell(
      "TENON_BACKEND=sim TENON_DISABLE_KERNELS=@37 tenon conform --op scatter --tier kernel "
      "--list");
  EXPECT_THAT(ran.out,
              AllOf(HasSubstr("kernel.scatter_entry2."), Not(HasSubstr("kernel.scatter."))));
}

TEST(DisabledKernels, LeaveTheirCallsToOtherRoutesAndSoHideAFault) {
  const std::string command =
      faulty("halves_away_from_zero") + kConform + "--tier op --dtype float32 --op round";
  EXPECT_GT(shell("TENON_DISABLE_KERNELS=round:float64 " + command).failed, 0);
  EXPECT_EQ(shell("TENON_DISABLE_KERNELS=round:float32 " + command).failed, 0);
  EXPECT_THAT(
      shell("TENON_DISABLE_KERNELS=add TENON_FALLBACK=error TENON_BACKEND=sim" + kOneCase).out,
      HasSubstr("no add kernel for float32 (TENON_DISABLE_KERNELS is set)"));
}

TEST(Variables, ThatNameNothingOrMakeNoSenseAreErrors) {
  const std::pair<std::string, std::string> cases[] = {
      {"TENON_DISABLE_KERNELS=add,relu", "relu matches no kernel of sim"},
      {"TENON_DISABLE_KERNELS=-ad", "-ad matches no kernel"},
      {"TENON_DISABLE_KERNELS=exp:int32", "It has exp@23 (float16, bfloat16, float32, float64)"},
      {"TENON_DISABLE_KERNELS=exp:float", "it names no dtype"},
      {"TENON_DISABLE_KERNELS=@99", "It has 42 entries"},
      {"TENON_DISABLE_KERNELS=@5-4", "or a range such as"},
      {"TENON_DISABLE_KERNELS=a:b:c", "expected OP, OP:DTYPE"},
      {"TENON_DISABLE_KERNELS=smi.add", "there is no plugin smi"},
      {"TENON_OPTIONS=smi.delay=1", "there is no plugin smi"},
      {"TENON_OPTIONS=dely=1", "no option \"dely\". It has memory, delay, uncached."},
      {"TENON_OPTIONS=delay", "expected NAME=VALUE"},
      {"TENON_OPTIONS=memory=1025G", "sim.memory=1025G: expected a size from 1 to 1T"},
      {"TENON_VALIDATE=yes", "expected one of 0, 1, calls"}};
  for (const auto& [variable, cause] : cases) {
    const Ran ran = shell("TENON_BACKEND=sim " + variable + " tenon ops");
    EXPECT_EQ(ran.status, 2) << variable;
    EXPECT_THAT(ran.err,
                AllOf(HasSubstr(variable.substr(0, variable.find('='))), HasSubstr(cause)));
  }
}

TEST(Listings, ShowOptionsOwnOpsAndWhatIsSwitchedOff) {
  const std::string sim = "TENON_BACKEND=" + in_quotes(kBuild + "/lib/tenon/libtenon_sim.so:1");
  EXPECT_THAT(
      shell(sim + " TENON_OPTIONS=memory=1M,npu.factors=bfloat16 tenon backends").out,
      AllOf(HasSubstr("option memory=1M (default 4G): a size"), HasSubstr("option delay=0: "),
            HasSubstr("option factors=bfloat16 (default float32): one of")));
  EXPECT_THAT(shell(fixture("own_ops") + " TENON_DISABLE_KERNELS=pick tenon ops").out,
              AllOf(HasSubstr("own_ops.product(a, b; scale: float = 1) -> out\n  kernels for "
                              "float32; its backward op is own_ops.product_backward"),
                    HasSubstr("wrap: bool = false) -> out\n  no kernel"),
                    HasSubstr("TENON_DISABLE_KERNELS switches off pick@3")));
}

using Settings = InFolder;

TEST_F(Settings, AreInEveryReportAndKeepUnlikeOnesApart) {
  const Ran ran = here("TENON_BACKEND=sim TENON_OPTIONS=delay=3 TENON_DISABLE_KERNELS=exp" +
                       kOneCase + " --json a.json");
  const Ran again = here("tenon report a.json --html a.html --junit a.xml");
  EXPECT_THAT(ran.out, AllOf(HasSubstr("delay=3"), HasSubstr("switches off exp@23")));
  EXPECT_THAT(again.out, HasSubstr("PASS (partial). TENON_DISABLE_KERNELS switched off 1 kernel."));
  for (const char* name : {"a.json", "a.html", "a.xml"}) {
    EXPECT_THAT(file(name), AllOf(HasSubstr("delay=3"), HasSubstr("exp@23"))) << name;
  }
  here("TENON_BACKEND=sim TENON_OPTIONS=delay=3" + kOneCase + " --json b.json");
  here("TENON_BACKEND=sim" + kOneCase + " --json c.json");
  EXPECT_THAT(here("tenon report a.json b.json").err, HasSubstr("switched off: [exp@23] and []"));
  EXPECT_THAT(here("tenon report b.json c.json").err, HasSubstr("different options"));
}

}  // namespace
}  // namespace tenon::testing
