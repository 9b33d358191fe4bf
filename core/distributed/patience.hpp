// Waiting for what can only be polled, without taking a processor from those who compute.
#pragma once

#include <algorithm>
#include <chrono>
#include <tenon/future.hpp>
#include <thread>

#include "runtime/fail.hpp"

namespace tenon::detail {

using Moment = std::chrono::steady_clock::time_point;

inline Moment moment_now() { return std::chrono::steady_clock::now(); }

/// A time-out of more than thirty years counts as that, so that the sum cannot overflow.
inline Moment moment_after(Timeout timeout) {
  const Timeout bounded(timeout.count() > 0 ? std::min(timeout.count(), 1e9) : 0);
  return moment_now() + std::chrono::duration_cast<Moment::duration>(bounded);
}

inline void check_timeout(std::string_view caller, Timeout timeout) {
  if (!(timeout.count() > 0)) {
    fail<ValueError>("{}: the time-out is {} s, and must be above 0", caller, timeout.count());
  }
}

/// The pauses of one wait. They start as yields, and grow with the time that has gone by, so that
/// they add at most an eighth to it.
class Backoff {
 public:
  void pause() const {
    const Moment::duration length = next_pause();
    length.count() == 0 ? std::this_thread::yield() : std::this_thread::sleep_for(length);
  }
  /// The same, unless `alarm` cuts it short. One that comes too early only leaves it whole.
  void pause(std::condition_variable& alarm) {
    std::unique_lock lock(mutex_);
    const Moment::duration length = next_pause();
    length.count() == 0 ? std::this_thread::yield() : void(alarm.wait_for(lock, length));
  }
  /// Something has happened.
  void reset() { since_ = moment_now(); }

 private:
  Moment::duration next_pause() const {
    using namespace std::chrono_literals;
    const Moment::duration waited = moment_now() - since_;
    return waited < 400us ? 0us : std::min<Moment::duration>(waited / 8, 2ms);
  }

  std::mutex mutex_;
  Moment since_ = moment_now();
};

/// Joins it, unless this is that thread: it may drop the last hold on its owner.
inline void end_thread(std::thread& thread) {
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else if (thread.joinable()) {
    thread.join();
  }
}

/// Marks a wait for a future. A pool whose thread this is runs another task meanwhile, since that
/// may be the one that completes the future.
class Waiting {
 public:
  Waiting() { tell(true); }
  ~Waiting() { tell(false); }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

  /// This thread's, or empty.
  static std::function<void(bool)>& listener();

 private:
  static void tell(bool waits) {
    if (listener()) {
      listener()(waits);
    }
  }
};

/// A wait that has lasted so long lets the program end it, as Python does for Ctrl-C.
constexpr std::chrono::milliseconds kLongWait{100};
/// `check` is called on any waiting thread, with no lock held. What it throws ends the wait.
void set_interrupt_check(void (*check)());
void check_for_interrupt();

struct Deadline {
  explicit Deadline(Timeout length) : timeout(length), end(moment_after(length)) {}
  bool has_passed() const { return moment_now() > end; }

  Timeout timeout;
  Moment end;
  Moment start = moment_now();
};

}  // namespace tenon::detail
