// Finding and running the C compiler, and the cache of what it made.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "fused_host.hpp"

namespace tenon_cpu::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;
using testing::ThrowsMessage;

Steps storing(double value) {
  Steps steps({}, {TENON_FLOAT32});
  steps.store(0, steps.constant(TENON_FLOAT32, value), {});
  return steps;
}

float result_of(const Compiled& compiled) {
  float result = 0;
  compiled.run({&result});
  return result;
}

float compile_and_run(double value) { return result_of(Compiled(storing(value))); }

std::string contents_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<fs::path> files_in(const fs::path& folder) {
  return {fs::directory_iterator(folder), {}};
}

auto declines_with(const std::string& reason) {
  return ThrowsMessage<std::runtime_error>(HasSubstr(reason));
}

// The folder's name would break any command that went through a shell.
fs::path new_folder() {
  std::string path = fs::temp_directory_path() / "tenon test; $'XXXXXX";
  return mkdtemp(path.data());
}

// Keeps all of this program's tests out of the user's cache.
class TemporaryCache : public testing::Environment {
  void SetUp() override {
    if (std::getenv("TENON_CPU_CACHE_DIR") == nullptr) {
      setenv("TENON_CPU_CACHE_DIR", folder_.emplace(new_folder()).c_str(), 1);
    }
  }
  void TearDown() override {
    if (folder_) {
      fs::remove_all(*folder_);
    }
  }

  std::optional<fs::path> folder_;
};

[[maybe_unused]] const auto* const temporary_cache =
    testing::AddGlobalTestEnvironment(new TemporaryCache);

// The compiler is a script that counts its runs and calls the real one.
class CpuCompiler : public testing::Test {
 protected:
  CpuCompiler() {
    fs::create_directories(scratch);
    write_compiler("exec cc \"$@\"");
  }
  ~CpuCompiler() override { fs::remove_all(root); }

  void write_compiler(const std::string& command) const {
    std::ofstream(compiler) << "#!/bin/sh\nprintf . >> \"$0.runs\"\n" << command << "\n";
    fs::permissions(compiler, fs::perms::owner_all);
  }
  size_t runs() const { return contents_of(compiler.string() + ".runs").size(); }

  const fs::path root = new_folder();
  const fs::path cache = root / "new" / "cache";
  const fs::path scratch = root / "scratch";
  const fs::path compiler = root / "compiler";
  const Setting settings[4] = {{"TENON_CPU_CACHE_DIR", cache.c_str()},
                               {"TENON_CPU_CACHE_MB", nullptr},
                               {"TENON_CPU_COMPILER", compiler.c_str()},
                               {"TMPDIR", scratch.c_str()}};
};

TEST_F(CpuCompiler, RunsOnceForASourceAndLeavesOnlyAPrivateEntry) {
  EXPECT_EQ(compile_and_run(3), 3);
  EXPECT_EQ(compile_and_run(3), 3);
  EXPECT_EQ(runs(), 1);
  EXPECT_THAT(files_in(scratch), IsEmpty());
  ASSERT_THAT(files_in(cache), SizeIs(1));
  EXPECT_EQ(fs::status(cache).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(files_in(cache)[0]).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(CpuCompiler, RunsAgainOnceItHasChanged) {
  compile_and_run(3);
  write_compiler("exec cc -O1 \"$@\"");
  compile_and_run(3);
  EXPECT_EQ(runs(), 2);
}

TEST_F(CpuCompiler, KernelsLiveSideBySideAndOutliveTheirEntries) {
  const Compiled first(storing(1));
  const Compiled second(storing(2));
  for (const fs::path& entry : files_in(cache)) {
    fs::resize_file(entry, 0);
  }
  EXPECT_EQ(result_of(first), 1);
  EXPECT_EQ(result_of(second), 2);
}

TEST_F(CpuCompiler, RebuildsADamagedEntry) {
  compile_and_run(4);
  const fs::path other = files_in(cache)[0];
  const std::string of_another_key = contents_of(other);
  fs::remove(other);
  compile_and_run(3);
  const fs::path entry = files_in(cache)[0];
  const std::string whole = contents_of(entry);
  std::string flipped = whole;
  flipped[whole.size() - 5000] ^= 1;
  for (const std::string& damaged :
       {std::string(), whole.substr(0, whole.size() - 1), flipped, of_another_key}) {
    std::ofstream(entry, std::ios::binary) << damaged;
    const size_t before = runs();
    EXPECT_EQ(compile_and_run(3), 3);
    EXPECT_EQ(compile_and_run(3), 3);
    EXPECT_EQ(runs(), before + 1);
  }
}

TEST_F(CpuCompiler, ServesConcurrentProcesses) {
  compile_table();
  std::vector<pid_t> children;
  for (int i = 0; i < 4; ++i) {
    if (children.emplace_back(fork()) == 0) {
      const float racing = compile_and_run(3);
      std::_Exit(racing == 3 && compile_and_run(3) == 3 ? 0 : 1);
    }
  }
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  EXPECT_THAT(files_in(cache), SizeIs(1));
  const size_t before = runs();
  EXPECT_EQ(compile_and_run(3), 3);
  EXPECT_EQ(runs(), before);
}

TEST_F(CpuCompiler, ServesConcurrentThreads) {
  float results[4] = {};
  {
    std::vector<std::jthread> threads;
    for (int i = 0; i < 4; ++i) {
      threads.emplace_back([&, i] { results[i] = compile_and_run(1 + i % 2); });
    }
  }
  EXPECT_THAT(results, testing::ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(files_in(cache), SizeIs(2));
}

TEST_F(CpuCompiler, TheCacheDropsWhatWasUsedLongestAgoAndOnlyItsOwnFiles) {
  const Setting limit("TENON_CPU_CACHE_MB", "1");
  compile_and_run(1);
  const fs::path used = files_in(cache)[0];
  const fs::path unused = cache / "0123456789abcdef.kernels";
  const fs::path foreign = cache / "notes.txt";
  const auto now = fs::file_time_type::clock::now();
  for (const fs::path& path : {unused, foreign}) {
    std::ofstream(path) << std::string(1 << 20, 'x');
    fs::last_write_time(path, now - std::chrono::hours(1));
  }
  fs::last_write_time(used, now - std::chrono::hours(2));
  compile_and_run(1);
  compile_and_run(2);
  EXPECT_TRUE(fs::exists(used));
  EXPECT_FALSE(fs::exists(unused));
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_F(CpuCompiler, TheCacheIsUnderXdgCacheHomeByDefault) {
  const Setting unset("TENON_CPU_CACHE_DIR", nullptr);
  const Setting home("XDG_CACHE_HOME", root.c_str());
  compile_and_run(3);
  EXPECT_THAT(files_in(root / "tenon" / "cpu"), SizeIs(1));
}

TEST_F(CpuCompiler, ACacheThatOthersCanWriteIsNotRead) {
  compile_and_run(3);
  fs::permissions(cache, fs::perms::all);
  EXPECT_EQ(compile_and_run(3), 3);
  EXPECT_EQ(runs(), 2);
}

TEST_F(CpuCompiler, WorksWithoutACache) {
  const Setting under_a_file("TENON_CPU_CACHE_DIR", (compiler / "cache").c_str());
  EXPECT_EQ(compile_and_run(3), 3);
  const Setting possible("TENON_CPU_CACHE_DIR", cache.c_str());
  const Setting off("TENON_CPU_CACHE_MB", "0");
  EXPECT_EQ(compile_and_run(3), 3);
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(CpuCompiler, WorksInAProgramThatIgnoresItsChildren) {
  const auto usual = std::signal(SIGCHLD, SIG_IGN);
  EXPECT_EQ(compile_and_run(3), 3);
  std::signal(SIGCHLD, usual);
}

TEST_F(CpuCompiler, ABadSizeIsAnError) {
  const Setting limit("TENON_CPU_CACHE_MB", "1G");
  EXPECT_THAT([] { compile_and_run(3); }, declines_with("TENON_CPU_CACHE_MB=1G: not a whole"));
}

TEST_F(CpuCompiler, DeclinesWhenThereIsNone) {
  const Setting missing("TENON_CPU_COMPILER", "no-such-cc");
  EXPECT_THAT([] { compile_and_run(3); }, declines_with("TENON_CPU_COMPILER=no-such-cc: no such"));

  // A folder on PATH that is relative does not count.
  fs::rename(compiler, root / "cc");
  const Setting unset("TENON_CPU_COMPILER", nullptr);
  const Setting path("PATH", fs::relative(root).c_str());
  Steps steps = storing(3);
  const TenonFusedKernel* kernel = steps.kernel();
  void* handle = nullptr;
  EXPECT_EQ(compile_table().compile(nullptr, 1, &kernel, &handle), TENON_DECLINED);
  EXPECT_THAT(last_failure, HasSubstr("none of cc, gcc and clang is on PATH"));
}

TEST_F(CpuCompiler, DeclinesWhenItHangs) {
  write_compiler("exec sleep 3600");
  const Setting brief("TENON_CPU_COMPILER_TIMEOUT", "0.05");
  EXPECT_THAT([] { compile_and_run(3); }, declines_with("did not end within"));
  EXPECT_THAT(files_in(scratch), IsEmpty());
  const Setting senseless("TENON_CPU_COMPILER_TIMEOUT", "1m");
  EXPECT_THAT([] { compile_and_run(3); }, declines_with("TIMEOUT=1m: expected seconds"));
}

TEST_F(CpuCompiler, DeclinesWithTheCauseWhenItFails) {
  const std::pair<std::string, std::string> failures[] = {
      {"echo note; echo 'fatal error: disk full' >&2; exit 3", "status 3: fatal error: disk full"},
      {"kill -9 $$", "was ended by signal 9"},
      {"true", "made no library"},
      {"for last; do :; done; echo text > \"$last\"", "cannot load compiled code"}};
  for (const auto& [command, reason] : failures) {
    write_compiler(command);
    EXPECT_THAT([] { compile_and_run(3); }, declines_with(reason));
  }
  EXPECT_THAT(files_in(cache), IsEmpty());
  EXPECT_THAT(files_in(scratch), IsEmpty());
}

}  // namespace
}  // namespace tenon_cpu::test
