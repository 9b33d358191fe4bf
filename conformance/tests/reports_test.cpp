// Verdicts, waivers, baselines and stored reports. test_formats.py reads the files with other
// parsers.
#include "shell.hpp"

namespace tenon::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::EndsWith;

const std::string kTwoCases =
    " tenon conform --shrink 0 --case op.neg.float32.sample0,op.exp.float32.sample0";
const std::string kStoredPath = TENON_SOURCE_DIR "/tests/compatibility/formats/1.0/report.json";
const std::string kStored = in_quotes(kStoredPath);

class Reports : public InFolder {
 protected:
  Ran with_waivers(const std::string& text) {
    write("w.txt", text);
    return here("tenon report " + kStored + " --waivers w.txt");
  }
};

TEST_F(Reports, AWaivedFailureFailsNeitherTheRunNorFailFastButItsProfile) {
  write("w.txt", "op.neg.*  erratum #12\nop.exp.*  long mended\nkernel.sort.*  elsewhere\n");
  const Ran ran = here(faulty("shout") + kTwoCases + " --waivers w.txt --fail-fast --json r.json");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_THAT(ran.out, EndsWith("\n1 passed, 0 failed, 0 skipped, 1 waived\n"));
  EXPECT_THAT(ran.out, HasSubstr("Waived 1: erratum #12\n"));
  EXPECT_THAT(ran.out, HasSubstr("line 2, op.exp.*: it matches no failure"));
  EXPECT_THAT(ran.out, HasSubstr("line 3, kernel.sort.*: none of its cases ran"));
  EXPECT_THAT(ran.out, HasSubstr("inference   not met: 1 waived"));
  EXPECT_THAT(ran.out, HasSubstr("PASS. The profile inference, which this run does not require, "
                                 "needs more: 1 waived.\n"));
  EXPECT_EQ(here("tenon report r.json").out, ran.out);
  write("w.txt", "");
  EXPECT_EQ(here("tenon report r.json --waivers w.txt").failed, 1);
}

TEST_F(Reports, WaiversReadTheSameHoweverTheyWereSaved) {
  const Ran plain = with_waivers("*.neg.* erratum 12\n");
  EXPECT_THAT(plain.out, HasSubstr("Waived 1: erratum 12\n"));
  for (const char* text :
       {"\xef\xbb\xbf*.neg.* erratum 12\r\n", "\r\r*.neg.* erratum 12\r",
        "version 1\n\n# why\n \t\n  *.neg.*\terratum 12  # who\n", "*.neg.*\u00a0erratum 12"}) {
    EXPECT_EQ(with_waivers(text).out, plain.out) << text;
  }
}

TEST_F(Reports, AMalformedWaiverIsNamedByItsLine) {
  const std::pair<std::string, std::string> malformed[] = {
      {"# why\r\n\r\nop.neg.*\r\n", "w.txt, line 3: op.neg.* has no reason"},
      {"op.neg.* # who\n", "line 1: op.neg.* has no reason"},
      {"op.neg.* a reason that\ngoes on here\n", "line 2: \"goes\" is no pattern"},
      {"op.neg.*,op.abs.* why\n", "line 1: \"op.neg.*,op.abs.*\" is no pattern"},
      {"version 2\n", "line 1: this release reads waivers of version 1"},
      {std::string("\xff\xfeo\0p\0", 6), "UTF-16"}};
  for (const auto& [text, message] : malformed) {
    const Ran ran = with_waivers(text);
    EXPECT_EQ(ran.status, 2);
    EXPECT_THAT(ran.err, HasSubstr(message));
  }
}

TEST_F(Reports, AProfileIsMetOnlyByARunOfAllItsCases) {
  const Ran whole = here("TENON_BACKEND=reference tenon conform --profile runtime");
  EXPECT_EQ(whole.status, 0) << whole;
  EXPECT_THAT(whole.out, HasSubstr("runtime     met"));
  EXPECT_THAT(whole.out, HasSubstr("PASS. It meets the profile runtime.\n"));
  EXPECT_THAT(whole.out, HasSubstr("inference   undecided"));
  const Ran some =
      here("TENON_BACKEND=reference tenon conform --profile runtime --gtest_filter='*.ALLOC_5.*'");
  EXPECT_EQ(some.status, 1);
  EXPECT_THAT(some.out,
              ContainsRegex("runtime     undecided: [0-9]+ of its [0-9]+ cases did not run"));
}

TEST_F(Reports, HostFallbackAndDeclinesNeverCountForAProfile) {
  const Ran host =
      here(fixture("bare") +
           " tenon conform --case op.exp.float32.sample0,op.exp.float32.sample0_backward");
  EXPECT_THAT(host.out, HasSubstr("inference   not met: 1 on the host")) << host;
  EXPECT_THAT(host.out, HasSubstr("training    not met: 2 on the host"));
  here(faulty("decline") + " tenon conform --case kernel.neg.float32.offset --json r.json");
  EXPECT_THAT(file("r.json"), HasSubstr(R"("outcome":"declined")"));
  EXPECT_THAT(file("r.json"), Not(ContainsRegex(R"("passed": [1-9])")));
}

TEST_F(Reports, ABaselineListsWhatNoLongerPasses) {
  here(faulty("none") + kTwoCases + " --json good.json");
  const Ran worse = here(faulty("shout") + kTwoCases + " --baseline good.json --json bad.json");
  EXPECT_THAT(worse.out, HasSubstr("op.neg.float32.sample0: was passed, now failed"));
  EXPECT_THAT(here("tenon report bad.json --baseline bad.json").out,
              HasSubstr("0 regressions, 0 mended"));
  EXPECT_THAT(here("tenon report good.json --baseline bad.json").out,
              HasSubstr("0 regressions, 1 mended"));
  const Ran fallen = here(fixture("bare") + kTwoCases + " --baseline good.json");
  EXPECT_THAT(fallen.out, HasSubstr("op.exp.float32.sample0: was passed, now on the host"));
}

TEST_F(Reports, ABaselineListsWhatWentWithAKernelOrADtypeButNotWhatAFilterLeftOut) {
  const std::string command = " tenon conform --level smoke --tier kernel --op neg,exp";
  here(faulty("none") + command + " --json good.json");
  const std::string all_ops = " tenon conform --level smoke --tier kernel --dtype bfloat16";
  here(faulty("none") + all_ops + " --json all.json");
  const Ran no_neg = here(faulty("no_neg") + all_ops + " --baseline all.json");
  EXPECT_EQ(no_neg.status, 1);
  EXPECT_THAT(no_neg.out, HasSubstr("kernel.neg.bfloat16.smoke: was passed, now gone")) << no_neg;
  EXPECT_THAT(here(faulty("no_float64") + command + " --shard 1/2 --baseline good.json").out,
              HasSubstr("2 regressions"));
  for (const char* filter : {" --dtype int8", " --shard 1/2"}) {
    const Ran some = here(faulty("none") + command + filter + " --baseline good.json");
    EXPECT_EQ(some.status, 0) << some;
    EXPECT_THAT(some.out, HasSubstr("that had passed did not run"));
  }
}

TEST_F(Reports, ACaseThatNoBufferCanHoldIsSkippedAndKeepsItsProfileFromBeingMet) {
  const Ran ran = here(faulty("small_buffers") + " tenon conform --op neg --dtype float32");
  EXPECT_EQ(ran.failed, 0) << ran;
  EXPECT_THAT(ran.out, HasSubstr("an operand is larger than the device's largest buffer"));
  EXPECT_THAT(ran.out, ContainsRegex("inference   not met: [0-9]+ skipped"));
}

TEST_F(Reports, ADamagedOneIsRefusedWithTheCause) {
  const std::string good = read_file(kStoredPath);
  const auto with = [&](const std::string& from, const std::string& to) {
    return std::string(good).replace(good.find(from), from.size(), to);
  };
  const std::pair<std::string, std::string> damaged[] = {
      {good.substr(0, good.size() / 2), "cut off"},
      {"", "not JSON"},
      {std::string(50000, '[') + std::string(50000, ']'), "more than 32 levels"},
      {"[[]]", "no report"},
      {with(R"("version": 1)", R"("version": 2)"), "it has version 2"},
      {with(R"("shards": 1)", R"("shards": 0)"), "expected a number from 1"},
      {with(R"("outcome":"passed")", R"("outcome":"failed")"), "'failure' not found"},
      {with(R"("outcome":"passed")", R"("outcome":"fine")"), "\"fine\" is none of"}};
  for (const auto& [text, cause] : damaged) {
    write("r.json", text);
    const Ran ran = here("tenon report r.json");
    EXPECT_EQ(ran.status, 2);
    EXPECT_THAT(ran.err, HasSubstr("cannot read r.json"));
    EXPECT_THAT(ran.err, HasSubstr(cause));
  }
}

TEST_F(Reports, AWrongCallLeavesOldFilesAsTheyWere) {
  write("r.json", "old");
  write("w.txt", "# mine");
  EXPECT_EQ(here("tenon conform --op nope --json r.json").status, 2);
  EXPECT_EQ(here("tenon conform --op neg --waivers w.txt --html w.txt").status, 2);
  EXPECT_EQ(file("r.json") + file("w.txt"), "old# mine");
  EXPECT_EQ(here("ls -A").out, "r.json\nw.txt\n");
}

}  // namespace
}  // namespace tenon::testing
