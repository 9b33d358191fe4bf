#include "runner/google_test.hpp"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <unordered_map>

#include "reports/causes.hpp"
#include "runtime/fail.hpp"
#include "runtime/settings.hpp"

namespace tenon::conformance {
namespace {

using detail::fail;

class CaseTest : public testing::Test {
 public:
  CaseTest(const Report& report, const Case& c) : report_(report), case_(c) {}

  void TestBody() override {
    const auto found = report_.records.find(case_.name);
    if (found == report_.records.end()) {
      GTEST_SKIP() << "not run";
    }
    const Record& record = found->second;
    if (record.grade == Grade::failed) {
      ADD_FAILURE_AT("tenon conform", 0) << describe_failure(report_, *found);
    } else if (record.grade != Grade::passed) {
      GTEST_SKIP() << name_of(record.grade) << ": " << record.message;
    }
  }

 private:
  const Report& report_;
  const Case& case_;
};

class Chooser : public testing::EmptyTestEventListener {
 public:
  explicit Chooser(const std::function<void(const Cases&)>& run) : run_(run) {}

  void register_case(const Case& c, const Report& report) {
    const size_t split = c.name.find('.', c.name.find('.') + 1);
    const testing::TestInfo* test = testing::RegisterTest(
        c.name.substr(0, split).c_str(), c.name.substr(split + 1).c_str(), nullptr, nullptr,
        "tenon conform", 0, [&report, &c]() -> testing::Test* { return new CaseTest(report, c); });
    cases_[test] = &c;
  }

  /// GoogleTest has applied its filter and its shard by now.
  void OnTestIterationStart(const testing::UnitTest& all, int /*iteration*/) override {
    if (all.test_to_run_count() == 0 && !detail::environment("GTEST_TOTAL_SHARDS")) {
      fail<SetupError>("--gtest_filter={}: it matches no case", GTEST_FLAG_GET(filter));
    }
    Cases chosen;
    for (int i = 0; i < all.total_test_suite_count(); ++i) {
      const testing::TestSuite& suite = *all.GetTestSuite(i);
      for (int j = 0; j < suite.total_test_count(); ++j) {
        if (const testing::TestInfo* test = suite.GetTestInfo(j); test->should_run()) {
          chosen.push_back(cases_.at(test));
        }
      }
    }
    if (!GTEST_FLAG_GET(shuffle)) {
      std::ranges::sort(chosen);
    }
    run_(chosen);
  }

 private:
  const std::function<void(const Cases&)>& run_;
  std::unordered_map<const testing::TestInfo*, const Case*> cases_;
};

}  // namespace

GoogleTestFlags initialise_google_test(std::vector<std::string> flags) {
  // GoogleTest answers a flag that it does not know with a page of help.
  constexpr std::array kKnown = {
      "--gtest_filter=",      "--gtest_output=",    "--gtest_repeat=",  "--gtest_shuffle",
      "--gtest_random_seed=", "--gtest_list_tests", "--gtest_fail_fast"};
  for (const std::string& flag : flags) {
    if (std::ranges::none_of(kKnown, [&](const char* known) { return flag.starts_with(known); })) {
      fail<SetupError>("{}: expected one of {}", flag, fmt::to_string(fmt::join(kKnown, ", ")));
    }
  }
  flags.insert(flags.begin(), "tenon");
  std::vector<char*> argv;
  for (std::string& flag : flags) {
    argv.push_back(flag.data());
  }
  int argc = static_cast<int>(argv.size());
  argv.push_back(nullptr);
  testing::InitGoogleTest(&argc, argv.data());
  if (argc > 1) {
    fail<SetupError>("{}: GoogleTest cannot read this flag", argv[1]);
  }
  // Errors of the runner are not a case's.
  GTEST_FLAG_SET(catch_exceptions, false);
  return {.fail_fast = GTEST_FLAG_GET(fail_fast), .lists = GTEST_FLAG_GET(list_tests)};
}

void run_as_google_tests(const std::vector<Case>& cases,
                         const std::function<void(const Cases&)>& run, const Report& report) {
  Chooser chooser(run);
  for (const Case& c : cases) {
    chooser.register_case(c, report);
  }
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  // GoogleTest deletes the listeners that it still has at exit.
  const auto detach = [&](Chooser* attached) { listeners.Release(attached); };
  const std::unique_ptr<Chooser, decltype(detach)> attached(&chooser, detach);
  listeners.Append(&chooser);
  // The report has the verdict.
  [[maybe_unused]] const int status = RUN_ALL_TESTS();
}

}  // namespace tenon::conformance
