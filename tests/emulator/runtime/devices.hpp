// The current device, and how runtime calls fail.
#pragma once

#include <emulator/runtime.hpp>
#include <functional>
#include <optional>
#include <string>

#include "device/grid.hpp"

namespace emulator {

/// None until the thread chooses one, or makes a call that needs one.
inline thread_local std::optional<int> bound_device;

/// Binds the first device, if none is bound.
int current_device();

/// Throws a Fault unless there is such a device.
const DeviceModel& model_of(int device);

/// Keeps the device's first fault for good.
void lose_device(int device, const Fault& fault);
Error sticky_error(int device);
void throw_if_lost(int device);

/// Runs a stream's callback, which may not call the runtime.
void run_callback(const std::function<void()>& callback);

/// Runs the body of a runtime call. A Fault becomes its status, and this thread's last error.
Error runtime_call(const std::function<void()>& body);

inline void require(bool condition, Error error, const char* what) {
  if (!condition) {
    throw Fault{error, what};
  }
}

}  // namespace emulator
