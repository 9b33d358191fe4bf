// The runtime and model tiers: that they cover the ABI, can fail, and raise no false alarm.
#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "faults/fault.hpp"
#include "rules/rule.hpp"
#include "shell.hpp"

namespace tenon::testing {
namespace {

using conformance::all_rules;
using conformance::Rule;

/// The rules that the runtime tier has no case for, and the file that checks each in every case of
/// the kernel tier.
const std::map<std::string, std::string_view> kCheckedElsewhere = {
    {"KERNEL-1", "expectation.cpp"}, {"KERNEL-2", "expectation.cpp"},  {"KERNEL-3", "scene.cpp"},
    {"KERNEL-4", "scene.cpp"},       {"KERNEL-5", "kernel_check.cpp"}, {"KERNEL-6", "scene.cpp"},
    {"KERNEL-7", "kernel_check.cpp"}};

std::set<std::string> rules_of_the_header() {
  std::istringstream numbers(
      shell("cd " + in_quotes(TENON_SOURCE_DIR "/sdk_include/tenon") +
            " && grep -owhE '[A-Z]{3,}-[0-9]+' plugin.h extensions/compile.h")
          .out);
  std::set<std::string> rules{std::istream_iterator<std::string>(numbers), {}};
  rules.erase("UTF-8");
  return rules;
}

TEST(Rules, EveryNumberInTheHeaderHasACheckAndEveryCheckANumber) {
  std::set<std::string> checked;
  for (const Rule& rule : all_rules()) {
    checked.emplace(rule.number);
  }
  for (const auto& [number, file] : kCheckedElsewhere) {
    checked.insert(number);
    const std::string source =
        read_file(TENON_SOURCE_DIR "/conformance/checks/" + std::string(file));
    EXPECT_NE(source.find('"' + number), std::string::npos) << file << " never cites " << number;
  }
  EXPECT_THAT(checked, ::testing::ContainerEq(rules_of_the_header()));
}

/// `./dev faults` runs them.
TEST(Rules, EveryCheckHasAFaultyPluginThatItAloneMustCatch) {
  for (const Rule& rule : all_rules()) {
    const std::string flags = "--case " + case_name(rule);
    EXPECT_TRUE(std::ranges::any_of(faults::all_faults(), [&](const faults::Fault& fault) {
      return fault.kind == faults::Kind::mistake && fault.flags == flags;
    })) << case_name(rule);
  }
}

class BothTiers : public ::testing::TestWithParam<std::tuple<std::string, int>> {};

TEST_P(BothTiers, PassAndSkipOnlyWhatCannotBeSeen) {
  const auto& [variables, skipped] = GetParam();
  const Ran ran = shell("export TENON_PLUGIN_PATH=" + in_quotes(kBuild + "/test_plugins") + "; " +
                        variables + " tenon conform --tier runtime,model");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(ran.skipped, skipped) << ran;
}

// ALLOC-2 cannot be seen behind an opaque handle, and npu has no callback to stall a stream with.
INSTANTIATE_TEST_SUITE_P(
    Backends, BothTiers,
    ::testing::Values(std::tuple("TENON_BACKEND=cpu", 0), std::tuple("TENON_BACKEND=reference", 0),
                      std::tuple("TENON_BACKEND=sim:1 TENON_OPTIONS=delay=1,memory=64M", 1),
                      std::tuple("TENON_BACKEND=npu", 2)));

TEST(Rules, ALargeDeviceIsNotFilledToMakeItRunOut) {
  const Ran ran =
      shell("TENON_BACKEND=sim TENON_OPTIONS=sim.memory=80G tenon conform --op ALLOC-3");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_EQ(ran.skipped, 1);
  EXPECT_THAT(ran.out, HasSubstr("too much to fill"));
}

TEST(Models, ThatUseTheHostAreSkippedAndNameTheOps) {
  const Ran ran = shell(fixture("bare") + " tenon conform --op mlp --dtype float32");
  EXPECT_EQ(ran.status, 1) << ran;
  EXPECT_EQ(ran.passed, 0);
  EXPECT_EQ(ran.skipped, 4);
  EXPECT_THAT(ran.out, ::testing::ContainsRegex("mlp ran .*adam_step.* on the host"));
}

TEST(Models, CatchAFaultThatNoCaseOfItsOpShows) {
  const std::string command =
      faulty("packed_weights_outlive_a_step") + " tenon conform --dtype float32 --op ";
  EXPECT_EQ(shell(command + "matmul_bias").status, 0);
  EXPECT_THAT(shell(command + "mlp").out,
              HasSubstr("step 2: linear1 is the first tensor to differ"));
}

}  // namespace
}  // namespace tenon::testing
