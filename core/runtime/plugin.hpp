// A loaded plugin: its tables, checked and copied into the shape of this version of the ABI.
#pragma once

#include <tenon/plugin.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::detail {

class DeclaredOp;
class PluginOptions;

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
  std::shared_ptr<PluginOptions> options;
  std::vector<std::shared_ptr<const DeclaredOp>> vendor_ops;
  /// What TENON_DISABLE_KERNELS took out of `kernels`, as in "add@4" or "exp:float32@19".
  std::vector<std::string> disabled_kernels;

  bool is_asynchronous() const { return device.stream_create != nullptr; }

  /// Throws SetupError with the plugin's reason if it cannot count them.
  int device_count() const;
  /// With the defaults filled in. Opens nothing. Throws SetupError.
  TenonDeviceInfo describe(int index) const;
};

/// What the subsystems that know ops do to a plugin as it is loaded, in this order.
enum class LoadStage : uint8_t { declare_ops, disable_kernels, validate };

/// Defining one at namespace scope installs a stage's function, which throws Error to refuse.
struct LoadStep {
  LoadStep(LoadStage stage, void (*apply)(Plugin& plugin));
};

/// Loads the file and calls its init, once per process: a second call gives the same plugin, or the
/// same SetupError, which names the file and the cause.
const Plugin& load_plugin(const std::filesystem::path& path);

/// The first plugin that was loaded under this name, or null.
const Plugin* loaded_plugin(std::string_view name);

bool is_plugin_name(std::string_view name);

}  // namespace tenon::detail
