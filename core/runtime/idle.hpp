// Letting go of what queued work may still use, on paths that cannot fail.
#pragma once

#include "runtime/stream_state.hpp"

namespace tenon::detail {

/// Null if the plugin makes no event. The caller then holds on, and marks the end again later.
std::shared_ptr<EventState> try_to_mark_end(const StreamState& stream) noexcept;

/// Calls `release`, unless it is null, once all that is queued on the device has finished.
void release_when_idle(DeviceState& device, void* handle,
                       void (*release)(TenonDevice* device, void* handle)) noexcept;

}  // namespace tenon::detail
