#pragma once

#include <cstdint>
#include <iosfwd>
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
};

/// One device of one plugin. Naming it loads the plugin and opens the device.
class Device {
 public:
  /// `name`, `name:index`, or the path of a plugin, which may also end in `:index`.
  /// Throws SetupError if it cannot be used.
  Device(std::string_view name);
  Device(const char* name) : Device(std::string_view(name)) {}
  Device(const std::string& name) : Device(std::string_view(name)) {}
  explicit Device(detail::DeviceState& state) : state_(&state) {}

  /// The plugin's name.
  std::string_view type() const;
  int index() const;
  /// "cpu:0"
  std::string str() const;
  /// What the plugin calls this device.
  std::string_view name() const;
  bool supports(DType dtype) const;
  /// The plugin's table of that name, at `version` or later; null if it has none.
  const TenonExtension* extension(std::string_view name, uint32_t version) const;

  /// Waits for all of its streams, and throws what queued work has failed with.
  void synchronize() const;
  MemoryStats memory_stats() const;
  /// Gives the buffers that no tensor uses back to the plugin.
  void empty_cache() const;

  bool operator==(const Device&) const = default;
  detail::DeviceState& state() const { return *state_; }

 private:
  detail::DeviceState* state_;
};

std::ostream& operator<<(std::ostream& stream, Device device);

/// The device that TENON_BACKEND names, or `cpu` if it is not set. New tensors go there.
Device default_device();

/// The `cpu` plugin's device, where ops without a kernel run.
Device host_device();

/// The number of threads that plugins may use on the host. It starts at TENON_NUM_THREADS.
int get_num_threads();
void set_num_threads(int count);

}  // namespace tenon
