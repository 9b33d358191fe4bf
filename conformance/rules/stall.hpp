// Holding a stream back, so that a missing wait shows every time.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string_view>
#include <thread>

namespace tenon::conformance {

/// Blocks inside a stream's callback. It gives up after some seconds, so that a plugin that waits
/// for it fails a rule and does not hang.
class Stall {
 public:
  void hold();
  void release();
  /// From another thread, after long enough for a call that should block to return if it does not.
  void release_soon();
  /// Whether it has neither been released nor given up.
  bool is_holding();
  /// Rejects the case if it gave up.
  void expect_no_wait(std::string_view who);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool released_ = false;
  bool expired_ = false;
  std::jthread timer_;
};

/// Long enough for work that is not held back to have run.
void pause_briefly();

}  // namespace tenon::conformance
