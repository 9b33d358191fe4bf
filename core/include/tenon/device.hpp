#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <tenon/dtype.hpp>

struct TenonExtension;

namespace tenon {

namespace detail {
class DeviceState;
}

/// The caching allocator's figures for one device.
struct MemoryStats {
  int64_t allocated_bytes = 0;       ///< held by live tensors
  int64_t peak_allocated_bytes = 0;  ///< the most that they ever held
  int64_t reserved_bytes = 0;        ///< taken from the plugin, cache included
  int64_t peak_reserved_bytes = 0;
};

/// The plugin's own figures for one device.
struct MemoryInfo {
  int64_t free_bytes = 0;
  int64_t total_bytes = 0;
};

/// One device of one plugin. Naming it loads the plugin and opens the device.
class Device {
 public:
  /// `name`, `name:index`, or the path of a plugin, which may also end in `:index`.
  /// Without an index, the plugin's current device. Throws SetupError if it cannot be used.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}
  /// Internal.
  explicit Device(detail::DeviceState& state) : state_(&state) {}

  /// The plugin's name.
  std::string_view type() const;
  int index() const;
  /// How many devices its plugin has.
  int device_count() const;
  /// Its plugin's device of that index. Throws SetupError if there is none.
  Device with_index(int index) const;
  /// "cpu:0"
  std::string str() const;
  /// What the plugin calls this device.
  std::string_view name() const;
  bool supports(DType dtype) const;
  /// The plugin's table of that name, at `version` or later; null if it has none.
  const TenonExtension* extension(std::string_view name, uint32_t version) const;

  /// Waits for all of its streams, and throws what queued work has failed with.
  void synchronize() const;
  /// How many times the host has waited for one of its streams or events, for whatever reason.
  /// It stays 0 on a synchronous device.
  int64_t synchronization_count() const;

  MemoryStats memory_stats() const;
  void reset_peak_memory_stats() const;
  /// Nothing if the plugin gives no figures.
  std::optional<MemoryInfo> memory_info() const;
  /// Gives the buffers and pinned memory that no tensor uses back to the plugin.
  void empty_cache() const;

  bool operator==(const Device&) const = default;
  /// Internal.
  detail::DeviceState& state() const { return *state_; }

 private:
  detail::DeviceState* state_;
};

std::ostream& operator<<(std::ostream& stream, Device device);

/// Where new tensors go: the current device of the plugin that TENON_BACKEND names, or `cpu`.
Device default_device();
/// Makes new tensors on this thread go to `device`, and later to whichever device of its plugin is
/// current. Without one, TENON_BACKEND's plugin gets them again.
void set_default_device(std::optional<Device> device);

/// Makes a device its plugin's current one, on this thread. Until then that is the one that
/// TENON_BACKEND names, or the first. Ops run on their operands' device, whichever is current.
void set_device(Device device);

/// The same for a scope.
class DeviceGuard {
 public:
  explicit DeviceGuard(Device device);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  Device device_;
  detail::DeviceState* outer_;
};

/// The `cpu` plugin's device, where ops without a kernel run.
Device host_device();

/// The number of threads that plugins may use on the host. It starts at TENON_NUM_THREADS.
int get_num_threads();
void set_num_threads(int count);

}  // namespace tenon
