// Conformance on the emulated plugins, and on copies that were broken on purpose.
#include "conformance/tests/shell.hpp"

namespace tenon::testing {
namespace {

using ::testing::ContainsRegex;

const std::string kSanitized = "ASAN_OPTIONS=detect_leaks=0 LD_PRELOAD=" + in_quotes(LIBASAN);
const std::string kReversed = "TENON_EMULATOR_ORDER=reversed";

/// `tenon` on a plugin under emulated/, as `./dev emulate` runs it.
std::string tenon_on(const std::string& plugin) {
  return " TENON_FALLBACK=error TENON_BACKEND=" + in_quotes(kBuild + "/emulated/" + plugin) +
         " tenon ";
}

const std::string kCuda = kSanitized + tenon_on("asan/libtenon_cuda.so");
const std::string kHip = tenon_on("libtenon_hip.so");
const std::string kHipWithWarpsOf32 = kReversed + tenon_on("libtenon_hip.so:1");

void expect_pass(const std::string& command, int at_least, const std::string& device) {
  const Ran ran = shell(command);
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_GE(ran.passed, at_least);
  EXPECT_THAT(ran.out, HasSubstr("emulated " + device));
}

// The shares are primes, so that every variation of a case has its turn.

TEST(EmulatedCuda, PassesAShareOfTheDefaultLevelUnderTheSanitizer) {
  expect_pass(kCuda + "conform --tier kernel,op --shard 1/127", 400, "sm_80");
}

TEST(EmulatedHip, PassesAShareOfTheDefaultLevelWithWarpsOf64) {
  expect_pass(kHip + "conform --tier kernel,op --shard 2/61", 800, "gfx90a, warps of 64");
}

TEST(EmulatedHip, PassesAShareOfTheDefaultLevelWithWarpsOf32Reversed) {
  expect_pass(kHipWithWarpsOf32 + "conform --tier kernel,op --shard 3/61", 800,
              "gfx1030, warps of 32, threads reversed");
}

TEST(Emulated, KeepsTheRuntimeRules) {
  expect_pass(kCuda + "conform --tier runtime", 20, "sm_80");
  expect_pass(kHip + "conform --tier runtime", 20, "gfx90a");
}

TEST(EmulatedHip, RunsFusedReductionsWithWarpsOf32Reversed) {
  expect_pass(
      kHipWithWarpsOf32 + "conform --case runtime.COMPILE_1.recall,runtime.COMPILE_1.in_place", 2,
      "gfx1030, warps of 32, threads reversed");
}

TEST(Emulated, DeclinesFusedKernelsWithoutTheCompilersLibrary) {
  for (const auto& [plugin, name] : {std::pair(kCuda, "nvrtc"), std::pair(kHip, "hiprtc")}) {
    const Ran ran = shell("TENON_EMULATOR_COMPILER=none " + plugin + "conform --op COMPILE-3");
    EXPECT_EQ(ran.skipped, 3) << ran;
    EXPECT_THAT(ran.out, HasSubstr(name + std::string(" cannot be used: ")));
  }
}

TEST(Emulated, TrainsModels) {
  expect_pass(kCuda + "conform --case model.mlp.float32.train", 1, "sm_80");
  expect_pass(kHip + "conform --case model.cnn.float32.train,model.transformer.float32.train", 2,
              "gfx90a");
}

TEST(Emulated, RunsEveryPrimitiveAndFusedOpOnDenseFloatsNativelyButAttentionInFloat64) {
  const Ran ran = shell(kHip + "ops | grep -E '^[^ ]+ +(primitive|fused) '");
  int rows = 0;
  std::istringstream lines(ran.out);
  for (std::string line; std::getline(lines, line); ++rows) {
    if (line.starts_with("csr_") || line.starts_with("coo_") || line.starts_with("int8_")) {
      EXPECT_THAT(line, ::testing::EndsWith(" decomposed"));
      continue;
    }
    EXPECT_THAT(line, ::testing::EndsWith(
                          line.starts_with("attention")
                              ? " native in float16, bfloat16, float32; decomposed in float64"
                              : " native"));
  }
  EXPECT_GE(rows, 78) << ran;
}

/// Each mutant has one change to the kernel that transposes: see CMakeLists.txt.
const std::string kCopies =
    "conform --op copy --dtype float32 --tier kernel --shrink 0 --fail-fast";

void expect_failure(const std::string& command, const std::string& message) {
  const Ran ran = shell(command);
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_THAT(ran.out + ran.err, ContainsRegex(message));
}

TEST(Mutants, TheKernelPassesAsItIs) {
  expect_pass(kHip + kCopies, 10, "gfx90a");
  expect_pass(kCuda + kCopies, 10, "sm_80");
}

TEST(Mutants, AMissingBarrierFailsInEitherOrder) {
  expect_failure(tenon_on("no_barrier/libtenon_hip.so") + kCopies, "FAILED kernel.copy");
  expect_failure(kReversed + tenon_on("no_barrier/libtenon_hip.so") + kCopies,
                 "FAILED kernel.copy");
}

TEST(Mutants, AnUncheckedReadFailsUnderTheSanitizer) {
  expect_failure(kSanitized + tenon_on("unchecked_read/libtenon_cuda.so") + kCopies,
                 "AddressSanitizer.*transpose_kernel");
}

}  // namespace
}  // namespace tenon::testing
