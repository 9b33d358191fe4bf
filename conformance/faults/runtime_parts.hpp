// What the faults of the device and allocator tables share.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "faults/fault.hpp"

namespace tenon::faults {

/// What a fault remembers of handles. Never destroy one: the host calls in from exit handlers.
template <class Value>
class Notes {
 public:
  void set(const void* key, Value value) {
    const std::scoped_lock lock(mutex_);
    values_[key] = std::move(value);
  }
  void erase(const void* key) {
    const std::scoped_lock lock(mutex_);
    values_.erase(key);
  }
  std::optional<Value> get(const void* key) {
    const std::scoped_lock lock(mutex_);
    const auto found = values_.find(key);
    return found != values_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::map<const void*, Value> values_;
};

/// A stream that the host knows nothing of, like a driver's default stream.
inline TenonStream* hidden_stream(TenonDevice* device) {
  static auto& streams = *new Notes<TenonStream*>;
  if (!streams.get(device)) {
    TenonStream* stream = nullptr;
    good().device.stream_create(device, &stream);
    streams.set(device, stream);
  }
  return *streams.get(device);
}

/// Has `queue` put its work on that stream, and waits for it.
inline TenonStatus at_once(TenonDevice* device, const auto& queue) {
  const TenonStatus status = queue(hidden_stream(device));
  return status != TENON_OK ? status
                            : good().device.stream_synchronize(device, hidden_stream(device));
}

inline TenonStatus run_at_once(TenonCall call, Run right) {
  return at_once(call.device, [&](TenonStream* stream) {
    call.stream = stream;
    return right(call);
  });
}

/// Calls `work` when the stream gets there.
inline TenonStatus in_turn(TenonDevice* device, TenonStream* stream, std::function<void()> work) {
  const auto call = [](void* argument) {
    const std::unique_ptr<std::function<void()>> queued(
        static_cast<std::function<void()>*>(argument));
    (*queued)();
  };
  return good().device.stream_callback(device, stream, call, new std::function(std::move(work)));
}

}  // namespace tenon::faults
