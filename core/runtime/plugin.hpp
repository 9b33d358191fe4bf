// A loaded plugin: its tables, checked and copied into the shape of this version of the ABI.
#pragma once

#include <tenon/plugin.h>

#include <filesystem>
#include <string>
#include <vector>

namespace tenon::detail {

struct Plugin {
  std::filesystem::path path;
  std::string name;
  std::string version;
  int abi_minor = 0;
  TenonDeviceTable device{};
  TenonAllocatorTable allocator{};
  /// In the plugin's order. Zero limits are replaced by what they mean.
  std::vector<TenonKernel> kernels;
  std::vector<const TenonExtension*> extensions;

  bool is_asynchronous() const { return device.stream_create != nullptr; }

  /// Throws SetupError with the plugin's reason if it cannot count them.
  int device_count() const;
  /// With the defaults filled in. Opens nothing. Throws SetupError.
  TenonDeviceInfo describe(int index) const;
};

/// Loads the file and calls its init, once per process: a second call gives the same plugin, or the
/// same SetupError, which names the file and the cause.
const Plugin& load_plugin(const std::filesystem::path& path);

/// The first plugin that was loaded under this name, or null.
const Plugin* loaded_plugin(std::string_view name);

bool is_plugin_name(std::string_view name);

}  // namespace tenon::detail
