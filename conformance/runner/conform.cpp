// Each case is a GoogleTest test whose body waits for a worker's result.
#include "runner/conform.hpp"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <unordered_map>

#include "runner/child_roles.hpp"
#include "runner/report.hpp"
#include "runner/text.hpp"
#include "runner/worker_pool.hpp"
#include "runtime/settings.hpp"

namespace tenon::conformance {
namespace {

using detail::fail;

/// For all failures together: finding fewer earlier cases that reproduce them.
constexpr Seconds kTimeToShrink{15};

std::string rerun_command(const ConformOptions& options) {
  std::string command =
      "TENON_BACKEND=" + shell_quoted(detail::environment("TENON_BACKEND").value_or("cpu"));
  for (const char* name :
       {"TENON_PLUGIN_PATH", "TENON_FALLBACK", "TENON_NUM_THREADS", "TENON_CPU_ISA"}) {
    if (const std::optional<std::string> value = detail::environment(name)) {
      command += fmt::format(" {}={}", name, shell_quoted(*value));
    }
  }
  command += fmt::format(" {} conform", shell_quoted(program_path()));
  if (options.selection.seed != 0) {
    command += fmt::format(" --seed {}", options.selection.seed);
  }
  if (options.timeout != kDefaultTimeout) {
    command += fmt::format(" --timeout {}", options.timeout);
  }
  return printable(command);
}

void initialise_gtest(std::vector<std::string> flags) {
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
}

class Session : public testing::EmptyTestEventListener {
 public:
  Session(const ConformOptions& options, const BackendInfo& backend)
      : options_(options),
        pool_(options.jobs, Seconds(options.timeout)),
        report_(backend, rerun_command(options)) {}

  void register_case(const Case& c) {
    const size_t split = c.name.find('.', c.name.find('.') + 1);
    const testing::TestInfo* test = testing::RegisterTest(
        c.name.substr(0, split).c_str(), c.name.substr(split + 1).c_str(), nullptr, nullptr,
        "tenon conform", 0, [this, &c]() -> testing::Test* { return new CaseTest(*this, c); });
    cases_[test] = &c;
  }

  /// GoogleTest has applied its filter and its shard by now, so the workers can run ahead of it.
  void OnTestIterationStart(const testing::UnitTest& all, int /*iteration*/) override {
    if (all.test_to_run_count() == 0 && !detail::environment("GTEST_TOTAL_SHARDS")) {
      fail<SetupError>("--gtest_filter={}: it matches no case", GTEST_FLAG_GET(filter));
    }
    for (int i = 0; i < all.total_test_suite_count(); ++i) {
      const testing::TestSuite& suite = *all.GetTestSuite(i);
      for (int j = 0; j < suite.total_test_count(); ++j) {
        if (const testing::TestInfo* test = suite.GetTestInfo(j); test->should_run()) {
          pool_.submit(*cases_.at(test));
        }
      }
    }
    if (!options_.list) {
      report_.start(all.test_to_run_count());
    }
  }

  bool finish() {
    if (const std::optional<std::string> failure = pool_.finish()) {
      report_.add_exit_failure(*failure);
    }
    // The workers are gone by now, so a device that takes one process at a time can be opened.
    const Clock::time_point deadline = deadline_in(kTimeToShrink);
    return report_.finish([&](const Case& c, const Result& result) {
      return reproduce(c, result, pool_.ran_before(c), Seconds(options_.timeout), deadline);
    });
  }

 private:
  class CaseTest : public testing::Test {
   public:
    CaseTest(Session& session, const Case& c) : session_(session), case_(c) {}
    void TestBody() override { session_.run(case_); }

   private:
    Session& session_;
    const Case& case_;
  };

  void run(const Case& c) {
    if (options_.list) {
      fmt::print("{}\n", c.name);
      return;
    }
    const Result result = pool_.wait_for(c);
    report_.add(c, result);
    if (result.outcome == Outcome::failed) {
      ADD_FAILURE_AT("tenon conform", 0) << describe_failure(c, result);
    } else if (result.outcome != Outcome::passed) {
      GTEST_SKIP() << result.message;
    }
  }

  const ConformOptions& options_;
  WorkerPool pool_;
  Report report_;
  std::unordered_map<const testing::TestInfo*, const Case*> cases_;
};

}  // namespace

int conform(const ConformOptions& options) {
  initialise_gtest(options.gtest_flags);
  if (options.fail_fast) {
    GTEST_FLAG_SET(fail_fast, true);
  }
  const BackendInfo backend = require_selected(Seconds(options.timeout));
  const std::vector<Case> cases = select_cases(backend, options.selection);
  Session session(options, backend);
  for (const Case& c : cases) {
    session.register_case(c);
  }

  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  // GoogleTest deletes the listeners that it still has at exit.
  const auto detach = [&](Session* attached) { listeners.Release(attached); };
  const std::unique_ptr<Session, decltype(detach)> attached(&session, detach);
  listeners.Append(&session);
  const int status = RUN_ALL_TESTS();
  if (options.list || GTEST_FLAG_GET(list_tests)) {
    return status;
  }
  return session.finish() ? 0 : 1;
}

}  // namespace tenon::conformance
