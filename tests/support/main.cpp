// The main function of every test program: GoogleTest's, and an account of what was skipped.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

namespace {

std::string reason_for_skip(const testing::TestResult& result) {
  for (int i = 0; i < result.total_part_count(); ++i) {
    if (const testing::TestPartResult& part = result.GetTestPartResult(i); part.skipped()) {
      const std::string message = part.message();
      return message.substr(0, message.find('\n'));
    }
  }
  return "its suite was skipped";
}

/// CTest sees whole programs, so a skip inside one would pass unseen. This adds each to the file
/// that TENON_SKIP_LOG names, and with CI=true makes it a failure.
class SkipListener : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    if (!test.result()->Skipped()) {
      return;
    }
    const std::string reason = reason_for_skip(*test.result());
    if (const char* log = std::getenv("TENON_SKIP_LOG")) {
      std::ofstream(log, std::ios::app)
          << test.test_suite_name() << '.' << test.name() << ": " << reason << '\n';
    }
    if (const char* ci = std::getenv("CI"); ci != nullptr && std::string_view(ci) == "true") {
      ADD_FAILURE() << "with CI=true no test may be skipped, and this one was: " << reason;
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new SkipListener);
  return RUN_ALL_TESTS();
}
