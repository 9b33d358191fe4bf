#include <gtest/gtest.h>

#include <filesystem>

#include "test_support.hpp"

namespace fashion {
namespace {

class RealData : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::is_directory(FASHION_MNIST_DIR)) {
      GTEST_SKIP() << "there is no " FASHION_MNIST_DIR ": install Debian's dataset-fashion-mnist";
    }
  }

  static void expect_87_percent(const std::string& options) {
    const Outcome outcome = run_sample("'" FASHION_MNIST_DIR "' " + options);
    ASSERT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_NE(outcome.output.find("% of 10000 examples"), std::string::npos) << outcome.output;
    EXPECT_GE(outcome.accuracy(), 87) << outcome.output;
    EXPECT_EQ(outcome.fallbacks(), 0) << outcome.output;
  }
};

TEST_F(RealData, Float32Reaches87Percent) { expect_87_percent(""); }

TEST_F(RealData, BFloat16AutocastReaches87Percent) { expect_87_percent("--autocast bfloat16"); }

}  // namespace
}  // namespace fashion
