#include "compile/toolchain.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "base/call.hpp"
#include "base/isa.hpp"
#include "compile/files.hpp"
#include "compile/text.hpp"

namespace tenon_cpu {
namespace {

bool is_program(const std::string& path) {
  struct stat status;
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         access(path.c_str(), X_OK) == 0;
}

// Empty if there is none. Relative folders do not count, so the working directory never does.
std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return is_program(name) ? name : "";
  }
  const std::string folders = environment_variable("PATH") + ":";
  for (size_t start = 0, end = 0; start < folders.size(); start = end + 1) {
    end = folders.find(':', start);
    std::string path = folders.substr(start, end - start) + "/" + name;
    if (folders[start] == '/' && is_program(path)) {
      return path;
    }
  }
  return "";
}

// Having no compiler is normal. With one that is broken, the speed would be lost in silence.
[[noreturn]] void decline_with_warning(const std::string& reason) {
  static std::atomic<bool> has_warned = false;
  if (!has_warned.exchange(true)) {
    host->log(TENON_LOG_WARNING, join("graphs run without fused kernels: ", reason).c_str());
  }
  fail(TENON_DECLINED, reason.c_str());
}

std::string compiler_path() {
  if (const std::string chosen = environment_variable("TENON_CPU_COMPILER"); !chosen.empty()) {
    std::string path = find_program(chosen);
    if (path.empty()) {
      decline_with_warning(join("TENON_CPU_COMPILER=", chosen, ": no such program"));
    }
    return path;
  }
  for (const char* name : {"cc", "gcc", "clang"}) {
    if (std::string path = find_program(name); !path.empty()) {
      return path;
    }
  }
  fail(TENON_DECLINED,
       "no C compiler: none of cc, gcc and clang is on PATH. Install GCC or Clang, or name one in "
       "TENON_CPU_COMPILER.");
}

std::chrono::duration<double> configured_timeout() {
  const std::string text = environment_variable("TENON_CPU_COMPILER_TIMEOUT");
  double seconds = 60;
  const char* end = text.data() + text.size();
  if (const auto read = std::from_chars(text.data(), end, seconds);
      !text.empty() && (read.ptr != end || read.ec != std::errc() || !(seconds > 0))) {
    decline_with_warning(join("TENON_CPU_COMPILER_TIMEOUT=", text, ": expected seconds above 0"));
  }
  return std::chrono::duration<double>(seconds);
}

std::vector<std::string> compiler_flags() {
  std::vector<std::string> flags = {
      "-std=gnu11", "-O2", "-pipe", "-w",
      // The code calls nothing by name, and so needs none of the C library's files.
      "-shared", "-fPIC", "-nostdlib", "-fno-stack-protector",
      // Integers wrap, each op rounds by itself, and memory is read as any type.
      "-fwrapv", "-ffp-contract=off", "-fno-strict-aliasing",
      // The loops are vectorised already.
      "-fno-tree-vectorize", "-fno-tree-slp-vectorize", "-march=x86-64"};
  if (isa >= Isa::avx2) {
    flags.insert(flags.end(), {"-mavx2", "-mfma", "-mf16c"});
  }
  if (isa >= Isa::avx512) {
    flags.insert(flags.end(), {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"});
  }
  return flags;
}

// With no input, with its output in the file `log`, and with no signal blocked or ignored.
pid_t spawn(std::vector<std::string> words, const std::string& log) {
  std::vector<char*> arguments;
  for (std::string& word : words) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t process = 0;
  const int error =
      posix_spawn(&process, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    decline_for_error("cannot start " + words[0], error);
  }
  return process;
}

std::string contents_of(const std::string& path) {
  return File(open(path.c_str(), O_RDONLY | O_CLOEXEC)).read_all().value_or("");
}

// The first line that speaks of an error, or else the first.
std::string summary_of(const std::string& log) {
  const size_t error = log.find("error");
  const size_t start = error == std::string::npos ? 0 : log.rfind('\n', error) + 1;
  return log.substr(start, std::min<size_t>(log.find('\n', start) - start, 300));
}

}  // namespace

Compiler find_compiler() {
  Compiler compiler{compiler_path(), compiler_flags(), configured_timeout()};
  // As ccache does it: asking for the version would take longer than loading a cached kernel.
  struct stat status = {};
  stat(compiler.path.c_str(), &status);
  std::error_code ignored;
  compiler.identity =
      join(std::filesystem::canonical(compiler.path, ignored).string(), ", ", status.st_size,
           " bytes, of ", status.st_mtim.tv_sec, "\n", processor_description(), "\n");
  for (const std::string& flag : compiler.flags) {
    compiler.identity += flag + " ";
  }
  return compiler;
}

Build::Folder::Folder() {
  int error = 0;
  for (const std::string& parent : {environment_variable("TMPDIR"), std::string("/tmp")}) {
    path = parent + "/tenon-XXXXXX";
    if (parent.starts_with('/') && mkdtemp(path.data()) != nullptr) {
      return;
    }
    error = errno;
  }
  decline_for_error("cannot make a folder for the compiler in TMPDIR or /tmp", error);
}

Build::Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

Build::Build(const Compiler& compiler, const std::string& source)
    : compiler_path_(compiler.path), timeout_(compiler.timeout) {
  const std::string input = folder_.path + "/kernels.c";
  const File file(open(input.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  if (!file || !file.write_all(source)) {
    const int error = errno;
    decline_for_error("cannot write " + input, error);
  }
  std::vector<std::string> words = compiler.flags;
  words.insert(words.begin(), compiler.path);
  words.insert(words.end(), {input, "-o", folder_.path + "/kernels.so"});
  process_ = spawn(std::move(words), folder_.path + "/log");
}

Build::~Build() { wait(); }

// The status is lost if the program ignores SIGCHLD or collects all its children. Then it counts as
// 0: a compiler that fails leaves no output.
int Build::wait() {
  int status = 0;
  while (process_ != 0 && waitpid(process_, &status, WNOHANG) == 0) {
    if (!timed_out_ && std::chrono::steady_clock::now() - started_ > timeout_) {
      timed_out_ = true;
      kill(process_, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  process_ = 0;
  return status;
}

std::string Build::finish() {
  const int status = wait();
  if (timed_out_) {
    decline_with_warning(join(compiler_path_, " did not end within TENON_CPU_COMPILER_TIMEOUT"));
  }
  std::string binary = contents_of(folder_.path + "/kernels.so");
  if (status == 0 && !binary.empty()) {
    return binary;
  }
  const std::string log = contents_of(folder_.path + "/log");
  host->log(TENON_LOG_DEBUG, log.c_str());
  const std::string end = WIFSIGNALED(status) ? join(" was ended by signal ", WTERMSIG(status))
                          : status != 0       ? join(" failed with status ", WEXITSTATUS(status))
                                              : " made no library";
  decline_with_warning(join(compiler_path_, end, log.empty() ? "" : ": ", summary_of(log)));
}

}  // namespace tenon_cpu
