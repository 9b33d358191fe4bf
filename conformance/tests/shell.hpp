// Runs the real `tenon`, as a user would.
#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace tenon::testing {

using ::testing::HasSubstr;
using ::testing::Not;

inline const std::string kBuild = TENON_BINARY_DIR;

inline std::string in_quotes(const std::string& path) { return '"' + path + '"'; }

inline std::string read_file(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

struct TemporaryFolder {
  TemporaryFolder() : path(std::filesystem::temp_directory_path() / "tenon test XXXXXX") {
    EXPECT_NE(mkdtemp(path.data()), nullptr);
  }
  ~TemporaryFolder() { std::filesystem::remove_all(path); }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string path;
};

struct Ran {
  int status;
  std::string out;
  std::string err;
  /// From the last line of `tenon conform`; -1 if it is not as promised.
  int passed = -1;
  int failed = -1;
  int skipped = -1;
  int barred = 0;
};

inline std::ostream& operator<<(std::ostream& stream, const Ran& ran) {
  return stream << ran.out << ran.err;
}

/// In `command`, `tenon` is the one that was built, and no TENON_* variable is inherited.
inline Ran shell(const std::string& command) {
  const TemporaryFolder folder;
  const std::string script =
      "unset TENON_OPTIONS TENON_DISABLE_KERNELS TENON_VALIDATE "
      "TENON_BACKEND TENON_FALLBACK TENON_LOG TENON_PLUGIN_PATH GTEST_TOTAL_SHARDS "
      "GTEST_SHARD_INDEX GTEST_FILTER GTEST_OUTPUT; ulimit -c 0; export TMPDIR=" +
      in_quotes(folder.path) + "; PATH=" + in_quotes(kBuild + "/bin:$PATH") + "; (" + command +
      ") >" + in_quotes(folder.path + "/out") + " 2>" + in_quotes(folder.path + "/err");
  // NOLINTNEXTLINE(bugprone-command-processor): the tests type commands as a user would
  const int status = std::system(script.c_str());
  Ran ran{WEXITSTATUS(status), read_file(folder.path + "/out"), read_file(folder.path + "/err")};
  const std::string last = ran.out.substr(ran.out.rfind('\n', ran.out.size() - 2) + 1);
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): another line leaves defaults
  std::sscanf(last.c_str(), "%d passed, %d failed, %d skipped", &ran.passed, &ran.failed,
              &ran.skipped);
  if (last.ends_with(" barred\n")) {
    ran.barred = std::stoi(last.substr(last.rfind(',') + 1));
  }
  return ran;
}

/// The rest of the first line that has `label`.
inline std::string line_after(const std::string& text, const std::string& label) {
  const size_t found = text.find(label);
  EXPECT_NE(found, std::string::npos) << label << " is not in:\n" << text;
  const std::string rest = found != std::string::npos ? text.substr(found + label.size()) : "";
  return rest.substr(0, rest.find('\n'));
}

/// For commands that leave files for each other.
class InFolder : public ::testing::Test {
 protected:
  Ran here(const std::string& command) const {
    return shell("cd " + in_quotes(folder_.path) + " && " + command);
  }
  std::string file(const std::string& name) const { return read_file(folder_.path + '/' + name); }
  void write(const std::string& name, const std::string& text) const {
    std::ofstream(folder_.path + '/' + name) << text;
  }

 private:
  TemporaryFolder folder_;
};

inline std::string fixture(const std::string& name) {
  return "TENON_BACKEND=" + in_quotes(kBuild + "/test_plugins/libtenon_" + name + ".so");
}

inline std::string faulty(const std::string& fault,
                          const std::string& base = "lib/tenon/libtenon_reference.so") {
  return "FAULT=" + fault + " FAULT_BASE=" + in_quotes(kBuild + "/" + base) +
         " TENON_BACKEND=" + in_quotes(kBuild + "/faulty_plugins/libtenon_faulty.so");
}

}  // namespace tenon::testing
