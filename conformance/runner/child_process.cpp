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

/// Returns this side of the socket.
int spawn(const std::vector<std::string>& arguments, pid_t& pid) {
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
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  // This link stays good when the program's file is replaced during a run.
  const int error = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, argv.data(), environ);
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
    : channel_(spawn(arguments, pid_)) {}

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
    if (Clock::now() > deadline) {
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
  poll(watched.data(), watched.size(),
       static_cast<int>(std::clamp<int64_t>(left.count(), 0, 60000)));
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
