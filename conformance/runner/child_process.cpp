#include "runner/child_process.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>

#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

constexpr int kInterrupts[] = {SIGINT, SIGTERM, SIGHUP};

volatile std::sig_atomic_t interrupted = 0;

/// Returns this side of the socket.
int spawn(const std::vector<std::string>& arguments, int shared_file, pid_t& pid) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    detail::fail<SetupError>("cannot make a socket for a child process: {}", std::strerror(errno));
  }
  std::string program = program_path();
  std::vector<char*> argv = {program.data()};
  for (const std::string& argument : arguments) {
    argv.push_back(const_cast<char*>(argument.c_str()));
  }
  argv.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], kChannelDescriptor);
  posix_spawn_file_actions_adddup2(&actions, shared_file, kSharedDescriptor);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // Ctrl-C reaches the whole process group, and must not look like a crash of the plugin.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int number : kInterrupts) {
    sigaddset(&blocked, number);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  // This link stays good when the program's file is replaced during a run.
  const int error =
      posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    detail::fail<SetupError>("cannot start {}: {}", program, std::strerror(error));
  }
  return ends[0];
}

}  // namespace

std::string program_path() {
  static const std::string path = std::filesystem::read_symlink("/proc/self/exe");
  return path;
}

void catch_interrupts() {
  for (const int number : kInterrupts) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    // Under nohup, a lost terminal is no reason to stop.
    if (number != SIGHUP || action.sa_handler != SIG_IGN) {
      action.sa_handler = [](int) { interrupted = 1; };
      action.sa_flags = SA_RESTART;
      sigaction(number, &action, nullptr);
    }
  }
}

bool was_interrupted() { return interrupted != 0; }

void Channel::send(std::string line) const {
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t sent = ::send(descriptor_, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) {
      return;
    }
    rest.remove_prefix(std::max<ssize_t>(sent, 0));
  }
}

bool Channel::receive() {
  char bytes[16384];
  const ssize_t count = read(descriptor_, bytes, sizeof bytes);
  pending_.append(bytes, std::max<ssize_t>(count, 0));
  return count > 0 || (count < 0 && errno == EINTR);
}

std::optional<std::string> Channel::take_line() {
  const size_t end = pending_.find('\n');
  if (end == std::string::npos) {
    return std::nullopt;
  }
  std::string line = pending_.substr(0, end);
  pending_.erase(0, end + 1);
  return line;
}

ChildProcess::ChildProcess(const std::vector<std::string>& arguments)
    : channel_(spawn(arguments, page_.descriptor(), pid_)) {}

ChildProcess::~ChildProcess() {
  if (pid_ != 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(channel_.descriptor());
}

std::optional<std::string> ChildProcess::finish(Seconds timeout) {
  shutdown(channel_.descriptor(), SHUT_WR);
  const Clock::time_point deadline = deadline_in(timeout);
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline || was_interrupted()) {
      return fmt::format("did not exit within {:g} s", timeout.count());
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  pid_ = 0;
  if (WIFSIGNALED(status)) {
    constexpr std::pair<int, const char*> names[] = {
        {SIGSEGV, "SIGSEGV"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},  {SIGFPE, "SIGFPE"},
        {SIGILL, "SIGILL"},   {SIGKILL, "SIGKILL"}, {SIGTRAP, "SIGTRAP"}};
    const int number = WTERMSIG(status);
    const auto* found = std::ranges::find(names, number, &std::pair<int, const char*>::first);
    return fmt::format("was killed by {} ({})",
                       found != std::end(names) ? found->second : fmt::format("signal {}", number),
                       strsignal(number));
  }
  if (WEXITSTATUS(status) != 0) {
    return fmt::format("exited with status {}", WEXITSTATUS(status));
  }
  return std::nullopt;
}

std::vector<bool> wait_for_input(const std::vector<const Channel*>& channels,
                                 Clock::time_point deadline) {
  std::vector<pollfd> watched;
  for (const Channel* channel : channels) {
    watched.push_back({.fd = channel->descriptor(), .events = POLLIN});
  }
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  // An interrupt that comes just before the call would not end it.
  poll(watched.data(), watched.size(), static_cast<int>(std::clamp<int64_t>(left.count(), 0, 200)));
  std::vector<bool> ready;
  for (const pollfd& entry : watched) {
    ready.push_back(entry.revents != 0);
  }
  return ready;
}

Clock::time_point deadline_in(Seconds timeout) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
}

}  // namespace tenon::conformance
