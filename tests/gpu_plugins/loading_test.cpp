// The GPU plugins as their vendors' compilers built them.
#include "conformance/tests/shell.hpp"

namespace tenon::testing {
namespace {

/// `skipped` is why the plugin was not built, if it was not.
void expect_reason(const std::string& name, const std::string& skipped, const std::string& reason) {
  if (!skipped.empty()) {
    GTEST_SKIP() << "there is no " << name << " plugin: " << skipped;
  }
  // These hide any GPU that the machine has.
  const std::string hidden = "CUDA_VISIBLE_DEVICES=-1 HIP_VISIBLE_DEVICES=-1 ";
  const Ran listed = shell(hidden + "tenon backends");
  EXPECT_EQ(listed.status, 0) << listed;
  EXPECT_THAT(listed.out, ::testing::ContainsRegex("libtenon_" + name +
                                                   ".so\n  cannot be used: [^\n]*" + reason));
  const Ran selected = shell(hidden + "TENON_BACKEND=" + name + " tenon conform");
  EXPECT_EQ(selected.status, 2) << selected;
  EXPECT_THAT(selected.err, ::testing::ContainsRegex(reason));
}

TEST(WithoutADevice, CudaLoadsAndSaysWhy) {
  expect_reason("cuda", CUDA_SKIPPED, "NVIDIA (driver|GPU)");
}

TEST(WithoutADevice, HipLoadsAndSaysWhy) { expect_reason("hip", HIP_SKIPPED, "AMD (driver|GPU)"); }

}  // namespace
}  // namespace tenon::testing
