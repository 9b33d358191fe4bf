#include "shell.hpp"

namespace tenon::testing {
namespace {

const std::string kNeg = " tenon conform --op neg --dtype float32 --tier kernel";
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

TEST(FailFast, StopsAtTheFirstFailure) {
  EXPECT_EQ(shell(faulty("changed_input") + kNeg + " --fail-fast").failed, 1);
}

}  // namespace
}  // namespace tenon::testing
