// Keeps things alive for the queued work that uses them, so that the host need not wait for it.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "runtime/stream_state.hpp"

namespace tenon::detail {

class InFlight {
 public:
  /// Holds `thing`, which stands for `bytes` of memory, until the work queued on `stream` so far
  /// has finished. If the host is a gibibyte ahead, it waits for the oldest.
  void hold(std::shared_ptr<void> thing, uint64_t bytes, const StreamState& stream);
  /// Lets go of what finished work has held: on one stream, or on all if it is null.
  void release_finished(const StreamState* stream = nullptr);

 private:
  struct Held {
    std::shared_ptr<void> thing;
    uint64_t bytes;
    const StreamState* stream;
    std::shared_ptr<EventState> until;
  };

  std::mutex mutex_;
  std::list<Held> held_;  ///< the oldest first
  uint64_t held_bytes_ = 0;
  /// What has been added since the last look.
  uint64_t added_bytes_ = 0;
};

}  // namespace tenon::detail
