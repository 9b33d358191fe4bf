#include "runtime/in_flight.hpp"

#include <algorithm>
#include <vector>

#include "runtime/idle.hpp"

namespace tenon::detail {
namespace {

// Querying an event makes a device that defers its work start on it, so it is done only now and
// then: after this many bytes, of which every thing counts as at least so many.
constexpr uint64_t kBytesBetweenLooks = uint64_t{8} << 20;
constexpr uint64_t kLeastBytes = kBytesBetweenLooks / 128;
constexpr uint64_t kMostHeldBytes = uint64_t{1} << 30;

}  // namespace

void InFlight::hold(std::shared_ptr<void> thing, uint64_t bytes, const StreamState& stream) {
  std::shared_ptr<EventState> until = try_to_mark_end(stream);
  std::unique_lock lock(mutex_);
  const auto oldest = held_bytes_ > kMostHeldBytes ? held_.front().until : nullptr;
  held_.push_back({std::move(thing), bytes, &stream, std::move(until)});
  held_bytes_ += bytes;
  added_bytes_ += std::max(bytes, kLeastBytes);
  if (added_bytes_ < kBytesBetweenLooks) {
    return;
  }
  added_bytes_ = 0;
  lock.unlock();
  if (oldest && !oldest->is_ready()) {
    oldest->synchronize();
  }
  release_finished();
}

void InFlight::release_finished(const StreamState* stream) {
  std::list<Held> finished;  // released after the lock is
  const std::scoped_lock lock(mutex_);
  std::vector<const StreamState*> behind;
  for (auto next = held_.begin(); next != held_.end();) {
    const auto held = next++;
    if ((stream != nullptr && held->stream != stream) ||
        std::ranges::find(behind, held->stream) != behind.end()) {
      continue;
    }
    if (!held->until) {
      held->until = held->stream->mark_end();
    }
    if (held->until->is_ready()) {
      held_bytes_ -= held->bytes;
      finished.splice(finished.end(), held_, held);
    } else {
      behind.push_back(held->stream);
    }
  }
}

}  // namespace tenon::detail
