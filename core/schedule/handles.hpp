// What a plugin has compiled through an extension: running it, and giving it back.
#pragma once

#include <memory>
#include <span>

#include "dispatch/call.hpp"
#include "runtime/device_state.hpp"

namespace tenon::detail {

/// Owns a handle. Once the last owner is gone and queued work has finished, it calls `release`,
/// unless that is null or the device has been shut down.
std::shared_ptr<void> released_when_idle(DeviceState& device, void* handle,
                                         void (*release)(TenonDevice* device, void* handle));

/// Calls `run` on the current stream, with the handle as its plan. The first `input_count` operands
/// are inputs. `name` lives for good.
void launch_handle(DeviceState& device, TenonStatus (*run)(const TenonCall* call), void* handle,
                   std::span<const TensorRef> operands, size_t input_count, const char* name);

}  // namespace tenon::detail
