// The work of one stream, and the thread that does it.
//
// Work starts only when someone waits for it or asks about it. Hardware may be as late as that, and
// a missing synchronisation then shows every time.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

namespace emulator {

class Queue {
 public:
  /// Its thread keeps it alive until it is closed and empty.
  static std::shared_ptr<Queue> start();
  void close();

  void push(std::function<void()> work);

  /// How much was ever pushed. A position stands for all work before it.
  uint64_t end();

  /// Lets the work before `position` run, and says whether it had finished.
  bool ask(uint64_t position);
  void wait(uint64_t position);

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> work_;
  uint64_t pushed_ = 0;
  uint64_t wanted_ = 0;
  uint64_t finished_ = 0;
  bool is_closed_ = false;
};

}  // namespace emulator
