// The chip's one command queue, which all streams share. Nothing in it runs until it is submitted.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <tenon/sdk/status.hpp>
#include <thread>

/// Commands are numbered from 1 and run in that order, so a stream or an event is only a number:
/// that of the last command before it.
struct TenonStream {
  std::atomic<uint64_t> last = 0;
  std::optional<tenon::sdk::Failure> failure;  ///< under the queue's mutex
};

struct TenonEvent {
  std::atomic<uint64_t> last = 0;
};

namespace tenon::npu {

class Queue {
 public:
  /// So many commands submit themselves, or a program that never waits would fill the host.
  static constexpr uint64_t kCapacity = 4096;

  Queue() : chip_([this] { serve(); }) {}
  ~Queue();

  /// What `work` throws is kept in the stream, under `name`, which must outlive the work.
  void defer(TenonStream& stream, const char* name, std::function<void()> work);
  /// Puts the stream after command `last`.
  void follow(TenonStream& stream, uint64_t last);

  /// Lets the commands up to `last` run, and says whether they have.
  bool submit(uint64_t last);
  void wait(uint64_t last);
  /// Waits for the stream, then throws its first failure and forgets it (STREAM-3).
  void synchronize(TenonStream& stream);

 private:
  struct Command {
    TenonStream* stream;
    const char* name;
    std::function<void()> work;
  };

  void serve();

  std::mutex mutex_;
  std::condition_variable doorbell_;
  std::condition_variable progressed_;
  std::deque<Command> commands_;
  uint64_t deferred_ = 0;
  uint64_t submitted_ = 0;
  uint64_t finished_ = 0;
  bool closing_ = false;
  std::thread chip_;
};

}  // namespace tenon::npu
