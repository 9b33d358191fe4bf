// From a backend's name to its plugin.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/plugin.hpp"

namespace tenon::detail {

/// The folders of TENON_PLUGIN_PATH; those that were added; `tenon_plugins` beside the Python
/// package, if libtenon is in one; and `tenon` beside libtenon.
std::vector<std::filesystem::path> plugin_folders();

/// For the folders where a Python environment keeps the plugins that were installed into it.
void add_plugin_folder(const std::filesystem::path& folder);

struct PluginFile {
  std::string name;
  std::filesystem::path path;
  bool shadowed;  ///< an earlier folder has a file of the same name
};

/// Every libtenon_NAME.so in those folders, in the order of the search. Loads nothing.
std::vector<PluginFile> find_plugin_files();

/// Loads the file, and checks that the plugin in it has the file's name.
const Plugin& load_plugin(const PluginFile& file);

/// TENON_BACKEND, without a device's number.
std::string selected_plugin();
bool is_path(std::string_view name);

/// Loads what a name or a path stands for, and leaves its devices alone. Throws SetupError.
const Plugin& find_plugin(std::string_view name);

struct Backend {
  const Plugin& plugin;
  int index;  ///< of one of its devices; 0 unless `has_index`
  bool has_index = false;
};

/// Loads what `name`, `name:index`, `path` or `path:index` stands for, and opens nothing. Throws
/// SetupError.
Backend find_backend(std::string_view text);

/// The same for TENON_BACKEND, or `cpu` if that is not set.
Backend selected_backend();

}  // namespace tenon::detail
