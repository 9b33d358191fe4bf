#include "shell.hpp"

namespace tenon::testing {
namespace {

/// One dtype of each kind, for the fixtures whose kernels are the oracle's own.
const std::string kSomeDTypes = " --dtype bool,int8,int64,bfloat16,float32";

void expect_success(const Ran& ran, int at_least) {
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(ran.failed, 0);
  EXPECT_GE(ran.passed, at_least);
}

TEST(Conformance, PassesOnCpuWithNothingOnTheHost) {
  const Ran ran = shell("tenon conform");
  expect_success(ran, 50000);
  EXPECT_THAT(ran.out, HasSubstr("host        none"));
}

TEST(Conformance, PassesWithPrimitivesAloneByDecomposing) {
  const Ran ran = shell(fixture("primitives") + " TENON_FALLBACK=error tenon conform --tier op");
  expect_success(ran, 20000);
  EXPECT_EQ(ran.skipped, 0);
  EXPECT_THAT(ran.out, ::testing::ContainsRegex("decomposed +neg abs"));
}

TEST(Conformance, KeepsTheHostsPromisesToNarrowKernels) {
  // Its exp declines large calls, which leaves them to the host.
  const Ran ran = shell(fixture("narrow") + " tenon conform" + kSomeDTypes);
  expect_success(ran, 15000);
  EXPECT_THAT(ran.out, HasSubstr("the kernel declined: exp takes at most 1000 elements"));
  // Only attention's samples are that large.
  EXPECT_THAT(ran.out, HasSubstr("host        attention attention_backward\n"));
}

TEST(Conformance, PassesOnAnAsynchronousDeviceWithoutFloat64) {
  const Ran ran = shell(fixture("queue") + " TENON_FALLBACK=error tenon conform" + kSomeDTypes);
  expect_success(ran, 20000);
  EXPECT_THAT(ran.out, HasSubstr("Not run: float64, which the device lacks"));
  expect_success(shell(fixture("queue") + ":1 tenon conform --tier runtime"), 23);
}

TEST(Conformance, PassesOnTheSimulatedGpu) {
  expect_success(
      shell("TENON_BACKEND=sim TENON_OPTIONS=sim.delay=1 TENON_FALLBACK=error tenon conform" +
            kSomeDTypes),
      20000);
}

TEST(Conformance, AConstantRowHasNoCorrelationHoweverItsMeanRounds) {
  expect_success(shell("TENON_BACKEND=sim tenon conform --case op.corrcoef.float64.expanded"), 1);
}

TEST(Conformance, JudgesTheSimulatedNpuByWhatItDeclares) {
  const Ran ran = shell("TENON_BACKEND=npu TENON_FALLBACK=error tenon conform" + kSomeDTypes);
  expect_success(ran, 20000);
  EXPECT_THAT(ran.out, HasSubstr("int64 in 32 bits; its own generator"));
  EXPECT_THAT(shell("tenon backends").out, HasSubstr("declares flushed subnormals"));
}

TEST(Conformance, ASmokeCaseMakesTwoLaunchesOrFourWithAPlan) {
  for (const auto& [base, most] : {std::pair("reference", 2), std::pair("cpu", 4)}) {
    const Ran ran =
        shell(faulty("log_launches", std::string("lib/tenon/libtenon_") + base + ".so") +
              " tenon conform --level smoke --tier kernel");
    expect_success(ran, 500);
    int launches = 0;
    for (size_t at = 0; (at = ran.err.find("launch ", at)) != std::string::npos; ++at) {
      ++launches;
    }
    EXPECT_GE(launches, 2 * ran.passed);
    EXPECT_LE(launches, most * (ran.passed + ran.skipped));
  }
}

TEST(Conformance, CountsWhatFellBackAsSkippedAndDoesNotWarn) {
  const Ran ran = shell(fixture("bare") + " tenon conform");
  expect_success(ran, 8);
  EXPECT_GT(ran.skipped, 3 * ran.passed);
  EXPECT_THAT(ran.err, Not(HasSubstr("warning")));
}

TEST(Conformance, AsksNoDeviceForADtypeThatItLacks) {
  for (const char* name : {"older", "half_only"}) {
    const Ran ran = shell(fixture(name) +
                          " tenon conform --op layer_norm,float8_round_trip,"
                          "quantize_per_tensor_round_trip,quantize_per_channel_round_trip");
    EXPECT_EQ(ran.failed, 0) << ran;
    EXPECT_GT(ran.skipped, 0) << ran;
  }
}

TEST(Conformance, FailsIfItCheckedNothing) {
  const Ran ran = shell(fixture("bare") + " tenon conform --case op.add.float32.sample0");
  EXPECT_EQ(ran.status, 1);
  EXPECT_THAT(ran.out, ::testing::EndsWith("\n0 passed, 0 failed, 1 skipped\n"));
}

TEST(Conformance, FailsAndNamesTheOpIfFallbackIsForbidden) {
  const Ran ran =
      shell(fixture("bare") + " TENON_FALLBACK=error tenon conform --case op.exp.float32.sample0");
  EXPECT_EQ(ran.failed, 1);
  EXPECT_THAT(ran.out, ::testing::ContainsRegex("exp.*TENON_FALLBACK"));
}

/// A vendor's folder: the headers and minimal.c, away from the checkout.
class MinimalPlugin : public ::testing::Test {
 protected:
  Ran build_and_check(const std::string& source, const std::string& flags) {
    namespace fs = std::filesystem;
    fs::copy(TENON_SOURCE_DIR "/sdk_include/tenon", folder_.path + "/tenon");
    fs::copy(DLPACK_INCLUDE_DIR "/dlpack", folder_.path + "/dlpack");
    std::ofstream(folder_.path + "/minimal.c") << source;
    const Ran built = shell("cd " + in_quotes(folder_.path) +
                            " && PATH=/usr/bin:/bin:$PATH cc -std=c99 -pedantic -Werror -shared"
                            " -fPIC -I. minimal.c -o libtenon_minimal.so");
    EXPECT_EQ(built.status, 0) << built;
    return shell("TENON_BACKEND=" + in_quotes(folder_.path + "/libtenon_minimal.so") +
                 " tenon conform " + flags);
  }

  std::string source_ = read_file(TENON_SOURCE_DIR "/samples/minimal_plugin/minimal.c");
  TemporaryFolder folder_;
};

TEST_F(MinimalPlugin, CompilesAgainstTheHeadersAloneAndPasses) {
  const Ran ran = build_and_check(source_, "");
  expect_success(ran, 300);
  EXPECT_GT(ran.skipped, 10000);
}

TEST_F(MinimalPlugin, FailsIfAKernelIgnoresStridesAndTheRerunShowsJustThatFailure) {
  const std::string strided = "*at(call->inputs[0], i) + ";
  ASSERT_THAT(source_, HasSubstr(strided));
  source_.replace(source_.find(strided), strided.size(),
                  "((float*)tenon_data(call->inputs[0]))[i] + ");
  const Ran ran = build_and_check(source_, "--op add,mul --seed 7");
  EXPECT_EQ(ran.status, 1);
  EXPECT_THAT(ran.out, HasSubstr("With this cause"));
  EXPECT_THAT(ran.out, Not(HasSubstr(".mul.")));

  const size_t start = ran.out.find("FAILED");
  const size_t command = ran.out.find("rerun: ", start) + 7;
  const size_t end = ran.out.find('\n', command);
  const Ran again = shell(ran.out.substr(command, end - command));
  EXPECT_THAT(again.out, HasSubstr(ran.out.substr(start, end - start)));
  EXPECT_THAT(again.out, ::testing::EndsWith("\n0 passed, 1 failed, 0 skipped\n"));
}

}  // namespace
}  // namespace tenon::testing
