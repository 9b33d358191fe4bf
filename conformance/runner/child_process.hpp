// Another run of this program, which trades lines with it over a socket. The child's standard
// output goes to standard error, so nothing that a plugin prints can pass for a line or a report.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runner/shared_page.hpp"

namespace tenon::conformance {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Where a child finds its end of the socket.
inline constexpr int kChannelDescriptor = 3;

std::string program_path();

/// From now on SIGINT, SIGTERM and SIGHUP only make was_interrupted() true. Children never see
/// them.
void catch_interrupts();
bool was_interrupted();

class Channel {
 public:
  explicit Channel(int descriptor) : descriptor_(descriptor) {}

  int descriptor() const { return descriptor_; }
  /// If the other side is gone, the next receive() says so.
  void send(std::string line) const;
  /// Blocks until some bytes arrive. False if the other side is gone.
  bool receive();
  /// The next whole line that has arrived.
  std::optional<std::string> take_line();

 private:
  int descriptor_;
  std::string pending_;
};

class ChildProcess {
 public:
  /// Throws SetupError.
  explicit ChildProcess(const std::vector<std::string>& arguments);
  /// Kills it if it still runs.
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  Channel& channel() { return channel_; }
  /// Where in the plugin a worker is, or was when it died.
  Whereabouts& whereabouts() const { return page_.get(); }

  /// Tells it that nothing more will come, and waits. Says what went wrong, as in "was killed by
  /// SIGSEGV (Segmentation fault)", or nothing if it exits in time with status 0.
  std::optional<std::string> finish(Seconds timeout);

 private:
  pid_t pid_ = 0;
  SharedPage page_;
  Channel channel_;
};

/// Waits until some channels can be read, or the deadline, or for a moment. Says which.
std::vector<bool> wait_for_input(const std::vector<const Channel*>& channels,
                                 Clock::time_point deadline);

Clock::time_point deadline_in(Seconds timeout);

}  // namespace tenon::conformance
