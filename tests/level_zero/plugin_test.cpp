// The Level Zero plugin through the real loader and validation layer, on the test driver.
#include "conformance/tests/shell.hpp"

namespace tenon::testing {
namespace {

using ::testing::ContainsRegex;

const std::string kHere = kBuild + "/tests/level_zero/";

/// What goes before a command, as `./dev emulate` runs it.
std::string on_device(int index, const std::string& settings = "") {
  return settings + " TENON_FALLBACK=error TENON_BACKEND=level_zero:" + std::to_string(index) +
         " " + in_quotes(kBuild + "/emulated/on_pocl") + " ";
}

std::string with_fault(const std::string& fault) {
  return on_device(0, "TENON_EMULATOR_FAULT=" + fault);
}

class LevelZero : public InFolder {
 protected:
  void SetUp() override {
    if (*SKIPPED != '\0') {
      GTEST_SKIP() << "Level Zero cannot be emulated: " << SKIPPED;
    }
  }

  Ran expect_pass(const std::string& command, int at_least) const {
    Ran ran = here(command);
    EXPECT_EQ(ran.status, 0) << ran;
    EXPECT_GE(ran.passed, at_least);
    EXPECT_THAT(ran.out, HasSubstr("emulated GPU on PoCL"));
    return ran;
  }

  void expect_no_devices(const std::string& prefix, const std::string& reason) const {
    const Ran listed = here(prefix + "tenon backends");
    EXPECT_THAT(listed.out,
                ContainsRegex("libtenon_level_zero.so\n  cannot be used: [^\n]*" + reason));
    const Ran selected = here(prefix + "tenon conform");
    EXPECT_EQ(selected.status, 2) << selected;
    EXPECT_THAT(selected.err, ContainsRegex(reason));
  }

  /// Each mutant has one change to a kernel: see CMakeLists.txt.
  void expect_only_mutant_fails(const std::string& mutant, const std::string& op,
                                const std::string& message) const {
    const std::string command =
        "tenon conform --dtype float32 --tier kernel --shrink 0 --fail-fast -j 1 --op " + op;
    expect_pass(on_device(0) + command, 10);
    const std::string module = "TENON_EMULATOR_MODULE=" + in_quotes(kHere + mutant + ".spv");
    const Ran ran = here(on_device(0, module) + command);
    EXPECT_EQ(ran.status, 1) << ran;
    EXPECT_THAT(ran.out, ContainsRegex(message));
  }
};

TEST_F(LevelZero, WithoutALoaderSaysSo) {
  write("libze_loader.so.1", "");
  expect_no_devices("TENON_BACKEND=level_zero LD_LIBRARY_PATH=$PWD ", "no Level Zero loader");
}

TEST_F(LevelZero, WithoutADriverOrAUsableDeviceSaysWhich) {
  expect_no_devices(with_fault("no_driver"), "no Level Zero driver found a GPU");
  expect_no_devices(with_fault("no_device"), "drivers have no usable GPU");
  expect_no_devices(with_fault("no_spirv"), "with float64 does not take SPIR-V 1.2");
}

TEST_F(LevelZero, EveryModuleIsValidSpirvForOpenCl) {
  const Ran ran =
      here("for module in " + in_quotes(kBuild) + "/plugins/level_zero/build/spirv/*.spv; do " +
           in_quotes(SPIRV_VAL) + " --target-env opencl2.2 \"$module\" || exit 1; done");
  EXPECT_EQ(ran.status, 0) << ran;
}

// The second device is the one small enough to be filled.
TEST_F(LevelZero, KeepsTheRuntimeRules) {
  expect_pass(on_device(1) + "tenon conform --tier runtime -j 1", 50);
}

// The shares are primes, so that every variation of a case has its turn.

TEST_F(LevelZero, PassesAShareOfTheDefaultLevel) {
  expect_pass(on_device(0) + "tenon conform --tier kernel,op --shard 1/31", 3000);
}

TEST_F(LevelZero, PassesAShareWithoutFloat64AndWithShortGrids) {
  expect_pass(on_device(1) + "tenon conform --tier kernel,op --shard 2/61", 1200);
}

TEST_F(LevelZero, TrainsModelsAsTheOracleDoes) {
  expect_pass(on_device(0) + "tenon conform --tier model --dtype float32", 12);
}

TEST_F(LevelZero, RunsEveryPrimitiveNatively) {
  const Ran ran = here(on_device(0) + "tenon ops | grep -E '^[^ ]+ +primitive '");
  int rows = 0;
  std::istringstream lines(ran.out);
  for (std::string line; std::getline(lines, line); ++rows) {
    EXPECT_THAT(line, ::testing::EndsWith(" native"));
  }
  EXPECT_EQ(rows, 39) << ran;
}

const std::string kTraining = in_quotes(kBuild + "/tests/bin/level_zero_training");

TEST_F(LevelZero, LowersALoss) {
  const Ran ran = here(on_device(0) + kTraining);
  ASSERT_EQ(ran.status, 0) << ran;
  // Guessing among four classes costs log(4).
  EXPECT_GT(std::stod(line_after(ran.out, "first loss ")), 1.2);
  EXPECT_LT(std::stod(line_after(ran.out, "last loss ")), 0.1);
}

TEST_F(LevelZero, ALostDeviceIsReportedAndStaysLost) {
  const Ran ran = here(with_fault("lost") + kTraining);
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_THAT(line_after(ran.out, "failed: "), HasSubstr("ZE_RESULT_ERROR_DEVICE_LOST"));
  EXPECT_THAT(line_after(ran.out, "and then: "), HasSubstr("lost"));
}

TEST_F(LevelZero, PollingALostDeviceEnds) {
  const Ran ran = here(with_fault("lost") + kTraining + " --poll");
  EXPECT_THAT(line_after(ran.out, "failed: "), HasSubstr("ZE_RESULT_ERROR_DEVICE_LOST")) << ran;
}

TEST_F(LevelZero, AModuleThatDoesNotBuildShowsTheDriversLog) {
  const Ran ran = here(with_fault("no_compiler") + kTraining);
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_THAT(ran.out, ContainsRegex("for the kernel [a-z]+: this driver has lost its compiler"));
}

TEST_F(LevelZero, DeclinesACopyBetweenDevicesThatAreNotLinked) {
  const Ran ran = here(with_fault("no_link") + "tenon conform --op ALLOC-8,ALLOC-9 -j 1");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_GE(ran.skipped, 3) << ran;
}

TEST_F(LevelZero, AMissingBarrierFails) {
  expect_only_mutant_fails("no_barrier", "reduce", "FAILED kernel.reduce[^\n]*\n[^\n]*KERNEL-1");
}

TEST_F(LevelZero, AStoreWithoutItsBoundsCheckFails) {
  expect_only_mutant_fails("unchecked_store", "matmul",
                           "FAILED kernel.matmul[^\n]*\n[^\n]*(KERNEL-3|SIGSEGV)");
}

TEST_F(LevelZero, AnIndexWithoutItsBoundsCheckFails) {
  expect_only_mutant_fails("unchecked_index", "gather",
                           "FAILED kernel.gather[^\n]*\n[^\n]*(KERNEL-7|SIGSEGV)");
}

}  // namespace
}  // namespace tenon::testing
