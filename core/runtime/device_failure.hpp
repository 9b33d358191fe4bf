#pragma once

#include <tenon/error.hpp>

namespace tenon::detail {

/// A plugin's failure that has no public type of its own.
class PluginError : public Error {
 public:
  using Error::Error;
};

/// Whether the device is at fault and not the program, so that the same call may work later.
inline bool is_device_failure(const std::exception& error) {
  return dynamic_cast<const PluginError*>(&error) != nullptr ||
         dynamic_cast<const OutOfMemoryError*>(&error) != nullptr ||
         dynamic_cast<const DeviceLostError*>(&error) != nullptr;
}

}  // namespace tenon::detail
