#include "shell.hpp"

namespace tenon::testing {
namespace {

const std::string kNeg = " tenon conform --op neg --dtype float32 --tier kernel";

TEST(Crash, FailsItsCasesAndTheRunGoesOn) {
  const Ran good = shell(faulty("none") + kNeg);
  const Ran bad = shell(faulty("crash") + kNeg);
  EXPECT_GT(bad.failed, 0) << bad;
  EXPECT_EQ(bad.passed + bad.failed, good.passed);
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
  const Ran ran =
      shell(faulty("L5_input_offset") + " tenon conform --case kernel.neg.float32.offset");
  EXPECT_THAT(ran.out, HasSubstr("byte_offset 516"));
}

TEST(FailureText, GivesTheBadIndexAndItsPosition) {
  const Ran ran = shell(faulty("V8_hidden_bad_index") +
                        " tenon conform --case kernel.gather.float32.sample0_in1_index_negative");
  EXPECT_THAT(ran.out, ::testing::ContainsRegex("bad +[a-z]+ at .[0-9, ]+. is -1, for a size of"));
}

TEST(FailureText, GivesTheSizeThatAShrunkCaseHas) {
  const Ran ran = shell(faulty("V8_hidden_bad_index") +
                        " tenon conform --case kernel.gather.float32.sample0_in1_index_negative");
  EXPECT_THAT(ran.out, HasSubstr("is -1, for a size of 1\n")) << ran;
}

TEST(Rerun, ReproducesAFailureThatDependsOnEarlierCases) {
  const Ran ran = shell(faulty("worn_plan") +
                        " tenon conform --op matmul --dtype float32 --tier op -j 1 --shrink 600");
  const size_t note = ran.out.find("it depends on earlier cases");
  ASSERT_NE(note, std::string::npos) << ran;
  const size_t command = ran.out.find("rerun: ", note) + 7;
  const Ran again = shell(faulty("worn_plan") + " " +
                          ran.out.substr(command, ran.out.find('\n', command) - command));
  EXPECT_THAT(again.out, ::testing::EndsWith("\n1 passed, 1 failed, 0 skipped\n"));
}

TEST(Subgraphs, NothingClaimedIsNothingChecked) {
  const Ran ran = shell(faulty("graph_claims_nothing", "lib/tenon/libtenon_npu.so") +
                        " tenon conform --case model.subgraphs.float32.mlp_train");
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_EQ(ran.skipped, 1);
  EXPECT_THAT(ran.out, HasSubstr("the plugin claimed nothing"));
  EXPECT_THAT(shell("tenon conform --op subgraphs").err, HasSubstr("lacks the extension"));
}

TEST(Subgraphs, PassWhereBuffersAreNotShaped) {
  const Ran ran =
      shell(faulty("graph_is_interpreted") + " tenon conform --op subgraphs --dtype float64,int32");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(ran.skipped, 0);
}

TEST(Exercises, FailThroughAWrongKernelAndPassOtherSigns) {
  const std::string conform = " tenon conform --dtype float32 --shrink 0 --op ";
  for (const auto& [fault, op] :
       {std::pair("signs_of_u_alone", "svd_lowrank"),
        std::pair("solution_in_16_bits", "linalg_inv"), std::pair("V7_lost_updates", "coalesce")}) {
    EXPECT_GT(shell(faulty(fault) + conform + op).failed, 0) << fault;
  }
  const Ran ran = shell(faulty("other_signs_and_bases") + conform +
                        "linalg_qr,linalg_eigh,linalg_svd,svd_lowrank,pca_lowrank");
  EXPECT_EQ(ran.status, 0) << ran;
}

TEST(Exercises, SayWhyABackendHasNoCasesOfThem) {
  EXPECT_THAT(shell("TENON_BACKEND=sim tenon conform --op linalg_qr").err,
              HasSubstr("has no kernel for the optional op qr"));
  EXPECT_THAT(shell("TENON_BACKEND=npu tenon conform --op rand").err,
              HasSubstr("declares numerics that leave this op's results open"));
}

TEST(FailFast, StopsAtTheFirstFailure) {
  EXPECT_EQ(shell(faulty("M6_input_as_scratch") + kNeg + " --fail-fast").failed, 1);
}

}  // namespace
}  // namespace tenon::testing
