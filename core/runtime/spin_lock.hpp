#pragma once

#include <atomic>
#include <thread>

namespace tenon::detail {

/// For sections of a few instructions: one locked instruction, where a mutex takes two.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      std::this_thread::yield();
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

/// Drops one of an object's references, and says whether it was the last.
inline bool drop_reference(std::atomic<uint32_t>& references) {
  return references.load(std::memory_order_acquire) == 1 ||
         references.fetch_sub(1, std::memory_order_acq_rel) == 1;
}

}  // namespace tenon::detail
