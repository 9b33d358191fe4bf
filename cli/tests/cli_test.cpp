#include <algorithm>
#include <set>

#include "shell.hpp"

namespace tenon::testing {
namespace {

using ::testing::ContainsRegex;

/// Leaves a crash to the system, so that a sanitizer adds no report of its own.
const std::string kQuietCrash = "ASAN_OPTIONS=handle_segv=0 UBSAN_OPTIONS=handle_segv=0 ";

void expect_one_message(const std::string& command, const std::string& what,
                        const std::string& cause) {
  SCOPED_TRACE(command);
  const Ran ran = shell(command);
  EXPECT_EQ(ran.status, 2);
  EXPECT_EQ(ran.out, "");
  EXPECT_EQ(std::ranges::count(ran.err, '\n'), 1) << ran;
  EXPECT_THAT(ran.err, HasSubstr(what));
  EXPECT_THAT(ran.err, HasSubstr(cause));
}

TEST(BadBackend, EachBrokenPluginGivesOneMessageWithItsFileAndCause) {
  const std::pair<std::string, std::string> broken[] = {
      {"newer_major", "ABI 2.0"},        {"short_table", "too short"},
      {"no_release", "lacks `release`"}, {"half_async", "lacks `stream_destroy`"},
      {"failing_init", "licence file"},  {"no_devices", "no driver"},
      {"crashing_init", "SIGSEGV"},      {"misnamed", "is named other"},
      {"null_run", ") lacks `run`"},     {"no_entry", "tenon_plugin_init"},
  };
  for (const auto& [name, cause] : broken) {
    for (const char* command : {" tenon conform", " tenon ops"}) {
      expect_one_message(kQuietCrash +
                             "TENON_PLUGIN_PATH=" + in_quotes(kBuild + "/broken_plugins") +
                             " TENON_BACKEND=" + name + command,
                         "broken_plugins/libtenon_" + name + ".so", cause);
    }
  }
}

TEST(BadBackend, SoDoesWhatIsNoPlugin) {
  expect_one_message("TENON_BACKEND=acme tenon conform", "libtenon_acme.so", "Found: cpu");
  expect_one_message("TENON_BACKEND=cpu:9 tenon conform", "libtenon_cpu.so", "no device 9");
  expect_one_message(faulty("hanging_init") + " tenon conform --timeout 0.5", "libtenon_faulty.so",
                     "no answer");
  const TemporaryFolder folder;
  std::ofstream(folder.path + "/text.so") << "This is no shared object.\n";
  std::ofstream(folder.path + "/cut.so")
      << read_file(kBuild + "/lib/tenon/libtenon_reference.so").substr(0, 9000);
  const std::string here = "cd " + in_quotes(folder.path) + " && ";
  expect_one_message(here + "TENON_BACKEND=./text.so tenon conform", "/text.so", "shared object");
  expect_one_message(here + "TENON_BACKEND=./cut.so tenon conform", "/cut.so", "cut off");
}

TEST(BadBackend, SoDoesAHostPluginThatCannotLoad) {
  for (const char* command : {" tenon conform", " tenon ops"}) {
    expect_one_message("TENON_CPU_ISA=neon " + fixture("bare") + command, "libtenon_cpu.so",
                       "TENON_CPU_ISA=neon");
  }
}

TEST(WrongCall, GivesOneMessageBeforeAnyCaseRuns) {
  expect_one_message("tenon conform --op nope", "--op nope", "no such op");
  expect_one_message("tenon conform --op STREAM-1", "does not apply", "synchronous");
  expect_one_message("tenon conform --dtype float8", "--dtype", "float8");
  expect_one_message("tenon conform --case op.add.nope", "op.add.nope", "no such case");
  expect_one_message("tenon conform --op exp --dtype bool --tier kernel", "cpu.so", "no case");
  expect_one_message("tenon conform --op exp --gtest_filter=nope", "nope", "matches no case");
  expect_one_message("tenon conform --gtest_nope", "--gtest_nope", "expected one of");
  expect_one_message("tenon conform --jobs 0", "--jobs", "0");
  expect_one_message("tenon conform --seed -1", "--seed", "-1");
  expect_one_message("tenon conform --timeout nan", "--timeout", "nan");
  expect_one_message("tenon conform --op ''", "--op", "empty");
  expect_one_message("tenon conform --level quick", "--level", "smoke");
  expect_one_message("tenon conform --shard 0/2", "--shard", "from 1 to N");
  expect_one_message("tenon conform --case op.exp.float32.sample0 --shard 2/2", "--shard 2/2",
                     "none");
  expect_one_message("tenon conform --fuzz 1 --shard 1/2", "--fuzz", "--shard");
  expect_one_message("tenon conform --profile training --op add", "--profile", "--op");
  expect_one_message("tenon conform --json /no/such/r.json", "/no/such/r.json", "No such file");
  expect_one_message("tenon conform --html /", "cannot write /", "");
  expect_one_message("tenon conform --json /dev/null", "/dev/null", "no regular file");
  expect_one_message("tenon conform --junit ''", "--junit", "empty");
  expect_one_message("tenon conform --baseline /no/such.json", "/no/such.json", "No such file");
  expect_one_message("tenon conform --op exp --export /dev/null/x", "/dev/null/x",
                     "Not a directory");
  expect_one_message("tenon replay /no/such", "/no/such", "No such file");
  expect_one_message("tenon program p --outputs ''", "--outputs", "empty");
  expect_one_message("tenon report", "REPORT", "tenon report --help");
  expect_one_message("tenon nope", "nope", "--help");
  expect_one_message("TENON_FALLBACK=never tenon conform", "TENON_FALLBACK", "expected one of");
  expect_one_message(fixture("queue") + " tenon conform --dtype float64", "queue.so", "float64");
}

TEST(List, GivesUniqueNamesThatNeedNoQuoting) {
  const Ran ran = shell("tenon conform --list");
  EXPECT_EQ(ran.out.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                      "0123456789_.\n"),
            std::string::npos);
  std::set<std::string> names;
  std::istringstream lines(ran.out);
  for (std::string name; std::getline(lines, name);) {
    EXPECT_TRUE(names.insert(name).second) << name;
  }
  EXPECT_GT(names.size(), 50000);
}

TEST(GoogleTest, FiltersAndShardsSelectCases) {
  const std::string command = " tenon conform --op neg --gtest_filter='kernel.*.int8.*'";
  const int all = shell(command).passed;
  EXPECT_EQ(all, shell("tenon conform --op neg --tier kernel --dtype int8").passed);
  const int first = shell("GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=0" + command).passed;
  EXPECT_NEAR(first, all / 2.0, 1);
  EXPECT_EQ(first + shell("GTEST_TOTAL_SHARDS=2 GTEST_SHARD_INDEX=1" + command).passed, all);
}

TEST(Backends, OneBadPluginNeverBreaksTheOthers) {
  const TemporaryFolder folder;
  std::filesystem::copy(kBuild + "/lib/tenon/libtenon_reference.so", folder.path);
  const Ran ran =
      shell(kQuietCrash + faulty("hanging_init") + " TENON_BACKEND=queue:1 TENON_PLUGIN_PATH=" +
            in_quotes(kBuild + "/broken_plugins:" + kBuild + "/faulty_plugins:" + kBuild +
                      "/test_plugins:" + folder.path) +
            " tenon backends --timeout 3");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_THAT(ran.out, ContainsRegex("crashing_init.so\n  cannot be used: [^\n]*SIGSEGV"));
  EXPECT_THAT(ran.out, ContainsRegex("faulty.so\n  cannot be used: [^\n]*no answer"));
  EXPECT_THAT(ran.out, ContainsRegex("queue:1 [^\n]*; asynchronous;[^\n]*selected"));
  EXPECT_THAT(ran.out, ContainsRegex("cpu:0 [^\n]*; synchronous; dtypes: all\n"));
  EXPECT_THAT(ran.out, HasSubstr("tenon/libtenon_reference.so\n  shadowed"));
}

TEST(Ops, ShowsEachRouteAndCountsThePrimitivesWithKernels) {
  const Ran ran =
      shell("TENON_BACKEND=" + in_quotes(kBuild + "/samples/libtenon_minimal.so") + " tenon ops");
  EXPECT_EQ(ran.status, 0) << ran;
  EXPECT_THAT(ran.out, ContainsRegex("\nadd +primitive +all +native in float32;"));
  EXPECT_THAT(ran.out, ContainsRegex("\nexp +primitive +floats +host\n"));
  EXPECT_THAT(ran.out, HasSubstr("minimal has kernels for 2 of 39 primitives"));
}

TEST(Ops, EveryOpWithSamplesHasOneThatTheOracleTakes) {
  const Ran ran = shell("TENON_BACKEND=reference tenon ops");
  EXPECT_THAT(ran.out, Not(HasSubstr("no dtype on this device")));
  EXPECT_THAT(ran.out, Not(HasSubstr("FAILS")));
}

TEST(Ops, GivesTheCauseOfAFailureAndFails) {
  const Ran ran = shell(faulty("shout") + " tenon ops");
  EXPECT_EQ(ran.status, 1);
  EXPECT_THAT(ran.out, ContainsRegex("FAILED op.neg[^\n]*red"));
}

TEST(Version, NamesTheReleaseAndTheAbi) {
  EXPECT_THAT(shell("tenon --version").out, ContainsRegex("^tenon [0-9.]+ .plugin ABI 1.[0-9]+"));
}

}  // namespace
}  // namespace tenon::testing
