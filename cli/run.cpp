// `tenon run`: runs a program, and ranks the kernels that it lacked.
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "command.hpp"
#include "run/ranking.hpp"
#include "runtime/fail.hpp"

namespace tenon::cli {
namespace {

namespace fs = std::filesystem;
using detail::fail;

class TemporaryFolder {
 public:
  TemporaryFolder() : path(fs::absolute(fs::temp_directory_path()) / "tenon-run-XXXXXX") {
    if (mkdtemp(path.data()) == nullptr) {
      fail<SetupError>("cannot make {}: {}. Set TMPDIR to a writable folder.", path,
                       std::generic_category().message(errno));
    }
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::string path;
};

/// Returns its wait status. The signals that would end this process stay blocked.
int run_to_end(std::vector<std::string> words) {
  sigset_t awaited;
  sigset_t inherited;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    sigaddset(&awaited, number);
  }
  // If it were ignored, there would be no status to collect.
  std::signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &awaited, &inherited);

  std::vector<char*> arguments;
  for (std::string& word : words) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &inherited);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments[0], nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    fail<SetupError>("cannot run {}: {}", words[0], std::generic_category().message(error));
  }

  int status = 0;
  while (waitpid(child, &status, WNOHANG) != child) {
    siginfo_t received{};
    const int number = sigwaitinfo(&awaited, &received);
    // A terminal sends its keys' signals to the program as well.
    const bool typed = received.si_code == SI_KERNEL && number != SIGHUP;
    if (number > 0 && number != SIGCHLD && !typed && received.si_pid != child) {
      kill(child, number);
    }
  }
  return status;
}

/// Dies of the same signal, so that a shell's loop stops at Ctrl-C. It leaves no second core.
void die_of(int number) {
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  std::signal(number, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(number);
}

int run(const std::vector<std::string>& words, const RankingOptions& options) {
  int status = 0;
  {
    const TemporaryFolder folder;
    setenv(detail::kLedgerVariable, folder.path.c_str(), 1);
    status = run_to_end(words);
    // A reader that has gone must not cost the program its status.
    std::signal(SIGPIPE, SIG_IGN);
    std::fputs(rank_kernels(folder.path, options).c_str(), stderr);
  }
  if (WIFSIGNALED(status)) {
    die_of(WTERMSIG(status));
    return 128 + WTERMSIG(status);
  }
  return WEXITSTATUS(status);
}

const Command run_command("run", [](CLI::App& command) -> Action {
  const auto options = std::make_shared<RankingOptions>();
  command.description("Run a program, and rank the kernels to write next");
  command.add_option("--top", options->top, "Show this many kernels (default: 10)")
      ->check(CLI::Range(1, INT32_MAX))
      ->option_text("N");
  command.add_option("--by", options->by, "Rank by time (the default) or by bytes")
      ->check(CLI::IsMember({"time", "bytes"}))
      ->option_text("time|bytes");
  // Taken as they come: an option's own parser would split a word such as [1,2].
  command.prefix_command();
  command.usage("tenon run [OPTIONS] -- COMMAND [ARGUMENTS]");
  command.footer(
      "The ranking goes to standard error, and covers the program's child processes too.\n\n"
      "Exit status: the program's, or 2 if it cannot be started.");
  return [=, &command] {
    std::vector<std::string> rest = command.remaining();
    if (!rest.empty() && rest[0] == "--") {
      rest.erase(rest.begin());
    }
    if (rest.empty() || rest[0].starts_with('-')) {
      fail<SetupError>("expected `tenon run [OPTIONS] -- COMMAND`{}. See `tenon run --help`.",
                       rest.empty() ? "" : ", not " + rest[0]);
    }
    return run(rest, *options);
  };
});

}  // namespace
}  // namespace tenon::cli
