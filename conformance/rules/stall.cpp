#include "rules/stall.hpp"

#include <chrono>

#include "checks/verdict.hpp"

namespace tenon::conformance {

using namespace std::chrono_literals;

void pause_briefly() { std::this_thread::sleep_for(30ms); }

void Stall::hold() {
  std::unique_lock lock(mutex_);
  expired_ |= !changed_.wait_for(lock, 5s, [this] { return released_; });
}

void Stall::release() {
  const std::scoped_lock lock(mutex_);
  released_ = true;
  changed_.notify_all();
}

void Stall::release_soon() {
  if (is_holding()) {
    timer_ = std::jthread([this] {
      pause_briefly();
      release();
    });
  }
}

bool Stall::is_holding() {
  const std::scoped_lock lock(mutex_);
  return !released_ && !expired_;
}

void Stall::expect_no_wait(std::string_view who) {
  const std::scoped_lock lock(mutex_);
  if (expired_) {
    reject("{} waited for a callback that was blocked", who);
  }
}

}  // namespace tenon::conformance
