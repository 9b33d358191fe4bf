#include "shell.hpp"

namespace tenon::testing {
namespace {

const std::string kNeg = " tenon conform --op neg --dtype float32 --tier kernel";
const std::string kMatmul = " tenon conform --op matmul --dtype float32 --tier kernel";
const std::string kQueue = "test_plugins/libtenon_queue.so";

struct Fault {
  std::string name;
  std::string command;
  std::string message;
  std::string base = "lib/tenon/libtenon_reference.so";
};

void PrintTo(const Fault& fault, std::ostream* stream) { *stream << fault.name; }

class Faults : public ::testing::TestWithParam<Fault> {};

TEST_P(Faults, FailWhereTheUnbrokenWrapperPasses) {
  const Fault& fault = GetParam();
  const Ran good = shell(faulty("none", fault.base) + fault.command);
  EXPECT_EQ(good.status, 0) << good;
  const Ran bad = shell(faulty(fault.name, fault.base) + fault.command);
  EXPECT_EQ(bad.status, 1) << bad;
  EXPECT_THAT(bad.out, HasSubstr(fault.message));
  EXPECT_GE(bad.passed + bad.failed, good.passed) << "the run must go on after a failure";
}

const Fault kFaults[] = {
    {"stray_write", kNeg, "KERNEL-3: a stray write outside"},
    {"unwritten_element", kNeg, "was not written"},
    {"changed_input", kNeg, "KERNEL-4"},
    {"write_and_decline", kNeg, "KERNEL-6"},
    {"half_accumulation", " tenon conform --op reduce --dtype bfloat16", "KERNEL-1"},
    {"truncation", " tenon conform --op copy --dtype bfloat16 --tier kernel", "KERNEL-1"},
    {"tf32", " tenon conform --op matmul --dtype float32 --tier kernel", "KERNEL-1"},
    {"hidden_bad_index", " tenon conform --op gather --dtype float32", "KERNEL-7"},
    {"buffer_in_plan", kMatmul, "KERNEL-8: when the plan ran again"},
    {"data_in_plan", kMatmul, "KERNEL-8: when the plan ran again"},
    {"only_plan", kMatmul, "KERNEL-8: when the plan ran again"},
    {"stale_plan", kMatmul, "KERNEL-8: when another shape"},
    {"scratch_in_plan", kMatmul, "KERNEL-8: when one plan ran on two threads"},
    {"wide_matrix", kMatmul, "size3x2x1027"},
    {"short_grid", kNeg, "size1048579"},
    {"finite_start", " tenon conform --op reduce --dtype float32 --tier kernel", "_lowest"},
    {"input_offset", kNeg, "the poison of guard bands"},
    {"output_offset", kNeg, "KERNEL-3: a stray write outside the outputs, at byte 0"},
    {"workspace_offset", kNeg, "of a workspace of 4 bytes, which is byte 0 of its buffer"},
    {"crash", kNeg, "killed by SIGABRT"},
    {"hang", kNeg + " --timeout 3", "time-out of 3 s"},
    {"shout", kNeg, R"(red \x1b[31m\xff\x0a)"},
    {"early_event", " tenon conform --op EVENT-1", "EVENT-1: recording 1 is ready", kQueue},
    {"ignored_wait", " tenon conform --op EVENT-2", "EVENT-2: read after", kQueue},
};
INSTANTIATE_TEST_SUITE_P(, Faults, ::testing::ValuesIn(kFaults),
                         ::testing::PrintToStringParamName());

TEST(NoFault, AFunctionThatIsOffByTwoUlpsPasses) {
  const Ran ran =
      shell(faulty("two_ulps") + " tenon conform --op exp --dtype float32 --tier kernel");
  EXPECT_EQ(ran.status, 0) << ran;
}

TEST(NoFault, WhatAPluginPrintsStaysOutOfTheReport) {
  const Ran ran = shell(faulty("chatter") + kNeg);
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_THAT(ran.out, Not(HasSubstr("outcome")));
  EXPECT_THAT(ran.err, HasSubstr("outcome"));
}

TEST(NoFault, ADeclineIsASkipWithItsReason) {
  const Ran ran = shell(faulty("decline") + kNeg);
  EXPECT_EQ(ran.passed + ran.failed, 0);
  EXPECT_THAT(ran.out, HasSubstr("neg: the kernel declined: not today"));
}

TEST(NoFault, APlanThatKeepsOnlyShapesPasses) {
  const Ran ran = shell(faulty("good_plan") + kMatmul);
  EXPECT_EQ(ran.status, 0) << ran;
}

TEST(NothingChecked, CasesThatNeedNoKernelDoNotSaveARun) {
  for (const std::string& backend : {faulty("decline_reduce"), fixture("bare")}) {
    const Ran ran = shell(backend + " tenon conform --op reduce --dtype float32");
    EXPECT_EQ(ran.status, 1) << ran;
    EXPECT_EQ(ran.failed, 0);
    EXPECT_THAT(ran.out, HasSubstr("Nothing was checked"));
  }
}

TEST(RouteTable, DoesNotHoldAMissingFillAgainstMatmul) {
  const Ran ran =
      shell(faulty("decline_fill") + " tenon conform --op matmul,reduce --tier op --dtype float32");
  EXPECT_THAT(ran.out, HasSubstr("host        none")) << ran;
}

TEST(RouteTable, DoesNotTakeACopyOfBytesForAKernel) {
  for (const std::string& backend : {faulty("decline_copy"), fixture("bare")}) {
    const Ran ran = shell(backend + " tenon conform --case op.copy.float32.sample0");
    EXPECT_THAT(ran.out, HasSubstr("host        copy")) << ran;
  }
}

TEST(FailureText, GivesTheByteOffsetThatTheKernelSaw) {
  const Ran ran = shell(faulty("input_offset") + " tenon conform --case kernel.neg.float32.offset");
  EXPECT_THAT(ran.out, HasSubstr("byte_offset 516"));
}

TEST(FailureText, GivesTheBadIndexAndItsPosition) {
  const Ran ran = shell(faulty("hidden_bad_index") +
                        " tenon conform --case kernel.gather.float32.sample0_in1_index_negative");
  EXPECT_THAT(ran.out, ::testing::ContainsRegex("bad +[a-z]+ at .[0-9, ]+. is -1, for a size of"));
}

TEST(Rerun, ReproducesAFailureThatDependsOnEarlierCases) {
  const Ran ran =
      shell(faulty("worn_plan") + " tenon conform --op matmul --dtype float32 --tier op -j 1");
  const size_t note = ran.out.find("it depends on earlier cases");
  ASSERT_NE(note, std::string::npos) << ran;
  const size_t command = ran.out.find("rerun: ", note) + 7;
  const Ran again = shell(faulty("worn_plan") + " " +
                          ran.out.substr(command, ran.out.find('\n', command) - command));
  EXPECT_THAT(again.out, ::testing::EndsWith("\n1 passed, 1 failed, 0 skipped\n"));
}

TEST(FailFast, StopsAtTheFirstFailure) {
  EXPECT_EQ(shell(faulty("changed_input") + kNeg + " --fail-fast").failed, 1);
}

}  // namespace
}  // namespace tenon::testing
