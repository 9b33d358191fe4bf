// The selected plugin's devices and streams, as PyTorch names them.
#pragma once

#include <c10/core/Device.h>

#include <optional>
#include <tenon/device.hpp>

namespace tenon::bridge {

inline constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;

/// The plugin's device of that index, or with a negative one its current device.
Device device_at(c10::DeviceIndex index);

inline Device device_at(const std::optional<c10::Device>& device) {
  return device_at(device ? device->index() : c10::DeviceIndex{-1});
}

inline c10::Device torch_device(Device device) {
  return {kDeviceType, static_cast<c10::DeviceIndex>(device.index())};
}

/// Gives PyTorch the device guard, with its streams and events, and the accelerator's hooks.
void register_devices();

}  // namespace tenon::bridge
