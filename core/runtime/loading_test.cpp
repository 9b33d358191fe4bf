#include <filesystem>
#include <fstream>

#include "runtime/discovery.hpp"
#include "testing.hpp"

namespace tenon::detail {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ExitedWithCode;

std::string broken(const std::string& name) {
  return TENON_BINARY_DIR "/broken_plugins/libtenon_" + name + ".so";
}

void expect_refused(const std::string& path, const std::string& cause) {
  EXPECT_THAT([&] { Device{path}; }, AllOf(throws<SetupError>(path), throws<SetupError>(cause)));
}

/// In a new process, as the variables are read once: prints the default device, or the error.
void expect_start(const char* variable, const char* value, int status, const std::string& output) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto start = [&] {
    setenv(variable, value, 1);
    try {
      std::cerr << ones({1}).device();
    } catch (const SetupError& error) {
      std::cerr << error.what();
      std::exit(2);
    }
    std::exit(0);
  };
  EXPECT_EXIT(start(), ExitedWithCode(status), ::testing::HasSubstr(output));
}

TEST(Loading, EachBrokenPluginNamesItsFileAndTheCause) {
  expect_refused(broken("newer_major"), "ABI 2.");
  expect_refused(broken("short_table"), "allocator table is too short");
  expect_refused(broken("no_release"), "lacks `release`");
  expect_refused(broken("half_async"), "lacks `stream_destroy`");
  expect_refused(broken("failing_init"), "the licence file is missing");
  expect_refused(broken("no_entry"), "does not export tenon_plugin_init");
  expect_refused(broken("no_devices"), "no driver is installed");
  expect_refused(broken("null_run"), "lacks `run`");
  expect_refused(broken("reserved_set"), "`reserved` in its allocator table is not 0");
  expect_refused(broken("all_dtypes"), "the dtypes 0xffffffffffffffff");
  expect_refused(broken("all_numerics"), "the numerics 0xffffffff");
  expect_refused(broken("absent"), "No such file");
  EXPECT_EQ(values(ones({2}, Device("cpu")) + 1), Values({2, 2}));
}

TEST(Loading, AFileThatIsNoWholeSharedObjectIsRefused) {
  const fs::path folder = fs::path(::testing::TempDir()) / ("tenon " + std::to_string(getpid()));
  fs::create_directories(folder);
  std::ofstream(folder / "text.so") << "hello";
  fs::copy_file(TENON_BINARY_DIR "/lib/tenon/libtenon_reference.so", folder / "cut.so");
  fs::resize_file(folder / "cut.so", 5000);
  expect_refused(folder / "text.so", "not a shared object");
  expect_refused(folder / "cut.so", "cut off after 5000 bytes");
  expect_refused(folder, "not a file");
  fs::remove_all(folder);
}

TEST(Loading, AFileFoundByNameMustHoldThatPlugin) {
  EXPECT_THAT([] { load_plugin(PluginFile{"misnamed", broken("misnamed"), false}); },
              throws<SetupError>("named other"));
}

TEST(Loading, TablesOfOlderAndNewerMinorVersionsWork) {
  const PolicyGuard strict(FallbackPolicy::error);
  for (const char* name : {"older", "newer_minor"}) {
    const Tensor x = tensor({1.0F, 2.0F}, Device(name));
    EXPECT_EQ(values(x + x), Values({2, 4})) << name;
  }
}

TEST(Loading, NamesAndPathsGiveTheSameDevice) {
  EXPECT_EQ(Device("cpu"), Device("cpu:0"));
  EXPECT_EQ(Device("cpu"), Device(TENON_BINARY_DIR "/lib/../lib/tenon/libtenon_cpu.so:0"));
  EXPECT_NE(Device("queue:0"), Device("queue:1"));
  EXPECT_THAT([] { Device("queue:2"); }, throws<SetupError>("no device 2: it has 2"));
  EXPECT_THAT([] { Device("cpu:-1"); }, throws<SetupError>("number after the colon"));
  EXPECT_THAT([] { Device("libtenon_cpu.so"); }, throws<SetupError>("./libtenon_cpu.so"));
}

TEST(Loading, AnExtensionIsFoundByNameAndVersion) {
  EXPECT_NE(Device("queue").extension(TEST_COUNTERS_NAME, 1), nullptr);
  EXPECT_EQ(Device("queue").extension(TEST_COUNTERS_NAME, 2), nullptr);
  EXPECT_EQ(Device("cpu").extension(TEST_COUNTERS_NAME, 1), nullptr);
}

TEST(Variables, TheBackendIsSelectedOrRefusedButNeverReplaced) {
  expect_start("TENON_BACKEND", "", 0, "cpu:0");
  expect_start("TENON_BACKEND", "queue:1", 0, "queue:1");
  expect_start("TENON_BACKEND", "acme", 2, "TENON_BACKEND=acme: no libtenon_acme.so in ");
}

TEST(Variables, ValuesThatMakeNoSenseAreErrors) {
  expect_start("TENON_FALLBACK", "no", 2, "TENON_FALLBACK=no: expected one of allow, warn, error");
  expect_start("TENON_NUM_THREADS", "2x", 2, "TENON_NUM_THREADS=2x");
  expect_start("TENON_LOG", "loud", 2, "TENON_LOG=loud");
  expect_start("TENON_LOG", "info", 0, "tenon: info: loaded cpu");
}

TEST(Variables, AnEmptyPathEntryIsNotTheWorkingDirectory) {
  const std::string outer = std::getenv("TENON_PLUGIN_PATH");
  setenv("TENON_PLUGIN_PATH", "::", 1);
  EXPECT_EQ(plugin_folders().size(), 1);
  setenv("TENON_PLUGIN_PATH", outer.c_str(), 1);
}

TEST(Discovery, APathIsNotCutOffAtANul) {
  const std::string path = TENON_BINARY_DIR "/lib/tenon/libtenon_reference.so";
  EXPECT_THAT([&] { Device(path + '\0' + "x").index(); }, throws<SetupError>("NUL"));
}

TEST(Exit, LiveTensorsAndQueuedWorkDoNotStopACleanExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto leave = [] {
    static Tensor outlives_the_plugin;
    outlives_the_plugin = ones({1 << 18}, Device("queue")).exp();
    std::exit(0);
  };
  EXPECT_EXIT(leave(), ExitedWithCode(0), "^$");
}

}  // namespace
}  // namespace tenon::detail
