#include "runtime/discovery.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>
#include <ranges>
#include <set>

#include "runtime/backend_lists.hpp"
#include "runtime/fail.hpp"
#include "runtime/forking.hpp"
#include "runtime/settings.hpp"
#include "runtime/shared_object.hpp"

namespace tenon::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "libtenon_";
constexpr std::string_view kSuffix = ".so";

struct AddedFolders {
  ProcessMutex mutex;
  std::vector<fs::path> folders;
};

/// Never destroyed, as a device may be named while the process exits.
AddedFolders& added() {
  static auto* const all = new AddedFolders;
  return *all;
}

std::set<std::string> plugin_names_in(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code unreadable;
  for (fs::directory_iterator it(folder, unreadable); it != fs::directory_iterator();
       it.increment(unreadable)) {
    const std::string file = it->path().filename();
    if (file.starts_with(kPrefix) && file.ends_with(kSuffix)) {
      names.insert(file.substr(kPrefix.size(), file.size() - kPrefix.size() - kSuffix.size()));
    }
  }
  return names;
}

/// Null too if it cannot be loaded, which whoever uses the default device is told.
const Plugin* selected_by_path() try {
  return is_path(selected_plugin()) ? &load_plugin(fs::path(selected_plugin())) : nullptr;
} catch (const SetupError&) {
  return nullptr;
}

}  // namespace

std::vector<fs::path> plugin_folders() {
  std::vector<fs::path> folders;
  const auto add = [&](const fs::path& folder) {
    const auto is_it = [&](const fs::path& known) {
      std::error_code missing;
      return fs::equivalent(known, folder, missing);
    };
    // An empty entry does not stand for the working directory, as it would in PATH.
    if (!folder.empty() && std::ranges::none_of(folders, is_it)) {
      folders.push_back(folder);
    }
  };
  const std::string path = environment("TENON_PLUGIN_PATH").value_or("");
  for (const auto entry : std::views::split(path, ':')) {
    add(std::string(entry.begin(), entry.end()));
  }
  {
    const std::lock_guard lock(added().mutex);
    std::ranges::for_each(added().folders, add);
  }
  const fs::path prefix = library_folder().parent_path();
  if (std::error_code missing; fs::exists(prefix / "__init__.py", missing)) {
    add(prefix.parent_path() / "tenon_plugins");
  }
  add(library_folder() / "tenon");
  return folders;
}

void add_plugin_folder(const fs::path& folder) {
  const std::lock_guard lock(added().mutex);
  added().folders.push_back(folder);
}

std::vector<PluginFile> find_plugin_files() {
  std::vector<PluginFile> files;
  std::set<std::string> seen;
  for (const fs::path& folder : plugin_folders()) {
    for (const std::string& name : plugin_names_in(folder)) {
      files.push_back({.name = name,
                       .path = folder / fmt::format("{}{}{}", kPrefix, name, kSuffix),
                       .shadowed = !seen.insert(name).second});
    }
  }
  return files;
}

const Plugin& load_plugin(const PluginFile& file) {
  const Plugin& plugin = load_plugin(file.path);
  if (plugin.name != file.name) {
    fail<SetupError>("{}: the plugin in it is named {}, so the file should be {}{}{}",
                     file.path.string(), plugin.name, kPrefix, plugin.name, kSuffix);
  }
  return plugin;
}

std::string selected_plugin() {
  const std::string text = environment("TENON_BACKEND").value_or("cpu");
  const size_t colon = text.rfind(':');
  return text.substr(0, text.find('/', colon) == std::string::npos ? colon : std::string::npos);
}

bool is_path(std::string_view name) { return name.find('/') != std::string_view::npos; }

const Plugin& find_plugin(std::string_view name) {
  if (is_path(name)) {
    return load_plugin(fs::path(name));
  }
  if (name.ends_with(kSuffix)) {
    fail<SetupError>("a path needs a slash: write ./{}", name);
  }
  // The build that TENON_BACKEND names hides an installed one. Nothing hides the host or the
  // oracle.
  if (const Plugin* selected = name != "cpu" && name != "reference" ? selected_by_path() : nullptr;
      selected != nullptr && selected->name == name) {
    return *selected;
  }
  std::set<std::string> others;
  for (const PluginFile& file : find_plugin_files()) {
    if (file.name == name) {
      return load_plugin(file);
    }
    others.insert(file.name);
  }
  if (const Plugin* loaded_by_path = loaded_plugin(name)) {
    return *loaded_by_path;
  }
  const std::vector<fs::path> folders = plugin_folders();
  fail<SetupError>(
      "no {}{}{} in {}. Found: {}. Add its folder to TENON_PLUGIN_PATH.", kPrefix, name, kSuffix,
      fmt::to_string(fmt::join(folders | std::views::transform(&fs::path::native), ", ")),
      others.empty() ? "none" : fmt::to_string(fmt::join(others, ", ")));
}

Backend find_backend(std::string_view text) {
  std::string_view name = text;
  int index = 0;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && text.find('/', colon) == std::string_view::npos) {
    const std::optional<int> parsed = parse_count(text.substr(colon + 1));
    if (!parsed) {
      fail<SetupError>("expected a device's number after the colon, not \"{}\"",
                       text.substr(colon + 1));
    }
    name = text.substr(0, colon);
    index = *parsed;
  }
  const Plugin& plugin = find_plugin(name);
  check_listed_plugins();
  if (const int count = plugin.device_count(); index >= count) {
    fail<SetupError>("{}: there is no device {}: it has {}", plugin.path.string(), index, count);
  }
  return {plugin, index, name.size() != text.size()};
}

Backend selected_backend() {
  settings();
  const std::optional<std::string> text = environment("TENON_BACKEND");
  if (!text) {
    return find_backend("cpu");
  }
  try {
    return find_backend(*text);
  } catch (const SetupError& error) {
    fail<SetupError>("TENON_BACKEND={}: {}", *text, error.what());
  }
}

}  // namespace tenon::detail
