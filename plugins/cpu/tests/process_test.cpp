// How the plugin lives in a process: its environment variable, and the program's own OpenMP.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <omp.h>

#include <cstdio>

#include "raw_host.hpp"

namespace tenon_cpu::test {
namespace {

// The variable is read once, so each setting needs a process.
[[noreturn]] void print_device_name(const char* isa) {
  setenv("TENON_CPU_ISA", isa, 1);
  try {
    TenonDeviceInfo info{sizeof info};
    check(plugin().device->describe(0, &info));
    std::fputs(info.name, stderr);
    std::_Exit(0);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::_Exit(2);
  }
}

TEST(Isa, ShowsInTheDeviceName) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(print_device_name("baseline"), testing::ExitedWithCode(0), ". \\(baseline\\)");
}

TEST(Isa, AnUnknownOneFailsAndListsTheChoices) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(print_device_name("neon"), testing::ExitedWithCode(2),
              "TENON_CPU_ISA=neon.*baseline, avx2 or avx512");
}

// A weight gradient large enough for threads, whose partial sums oneDNN has to combine. With all
// operands 1, each element counts the positions of the output.
class OpenMp : public testing::Test {
 protected:
  static constexpr int64_t ones[] = {1, 1};
  static constexpr int64_t zeros[] = {0, 0};
  static constexpr float positions = 8 * 14 * 14;

  const std::vector<float> input = std::vector<float>(8 * 32 * 16 * 16, 1);
  std::vector<float> gradient = std::vector<float>(32 * 32 * 3 * 3);
  const Kernel kernel{TENON_OP_CONVOLUTION_BACKWARD_WEIGHT,
                      {{TENON_FLOAT32, {8, 32, 14, 14}, input.data()},
                       {TENON_FLOAT32, {8, 32, 16, 16}, input.data()},
                       {TENON_FLOAT32, {32, 32, 3, 3}, gradient.data()}},
                      {{TENON_ATTR_INTS, 2, {.ints = ones}},
                       {TENON_ATTR_INTS, 2, {.ints = zeros}},
                       {TENON_ATTR_INTS, 2, {.ints = ones}},
                       {TENON_ATTR_INT, 0, {1}}}};
};

TEST_F(OpenMp, TheProgramsSettingsSurviveAKernel) {
  omp_set_num_threads(5);
  omp_set_dynamic(true);
  kernel.run();
  EXPECT_EQ(omp_get_max_threads(), 5);
  EXPECT_TRUE(omp_get_dynamic());
  EXPECT_THAT(gradient, testing::Each(positions));
  omp_set_dynamic(false);
}

TEST_F(OpenMp, APlanForSeveralThreadsIsRightInsideTheProgramsParallelRegion) {
#pragma omp parallel num_threads(2)
#pragma omp single
  kernel.run();
  EXPECT_THAT(gradient, testing::Each(positions));
}

}  // namespace
}  // namespace tenon_cpu::test
