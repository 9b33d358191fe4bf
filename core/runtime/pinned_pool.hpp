// Host memory that a device's queued copies can use. Pinning is slow, so it is kept for reuse.
#pragma once

#include <map>
#include <mutex>

#include "runtime/storage.hpp"

namespace tenon::detail {

class PinnedPool {
 public:
  explicit PinnedPool(DeviceState& device) : device_(device) {}

  /// Storage of the host device. Whoever queues a copy on it holds it until the copy has finished.
  /// Throws OutOfMemoryError.
  StorageRef allocate(uint64_t bytes);
  /// Gives back what no storage uses.
  void empty_cache();
  bool is_in_use();

 private:
  /// Null if there is no room.
  void* pin(uint64_t capacity);

  DeviceState& device_;
  std::mutex mutex_;
  std::multimap<uint64_t, void*> free_;  ///< by capacity
  int64_t lent_ = 0;
};

}  // namespace tenon::detail
