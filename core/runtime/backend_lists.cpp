#include "runtime/backend_lists.hpp"

#include <algorithm>

#include "runtime/discovery.hpp"
#include "runtime/fail.hpp"
#include "runtime/settings.hpp"

namespace tenon::detail {
namespace {

std::vector<ListItem> items_of(const char* variable) {
  std::vector<ListItem> items;
  for (const std::string& written : split(environment(variable).value_or(""), ',')) {
    // A script that appends to an empty list leaves an empty item.
    if (written.empty()) {
      continue;
    }
    const bool negated = written.starts_with('-');
    const std::string rest = written.substr(negated ? 1 : 0);
    const size_t dot = rest.find('.');
    if (dot != std::string::npos && is_plugin_name(rest.substr(0, dot))) {
      items.push_back({written, negated, rest.substr(0, dot), rest.substr(dot + 1)});
    } else {
      items.push_back({written, negated, "", rest});
    }
  }
  return items;
}

bool is_selected(const Plugin& plugin) {
  const std::string name = selected_plugin();
  std::error_code missing;
  return is_path(name) ? std::filesystem::equivalent(name, plugin.path, missing)
                       : name == plugin.name;
}

bool exists(const std::string& name) {
  return loaded_plugin(name) != nullptr ||
         std::ranges::count(find_plugin_files(), name, &PluginFile::name) != 0 ||
         (is_path(selected_plugin()) && load_plugin(selected_plugin()).name == name);
}

}  // namespace

std::vector<ListItem> items_for(const Plugin& plugin, const char* variable) {
  std::vector<ListItem> items = items_of(variable);
  std::erase_if(items, [&](const ListItem& item) {
    return item.plugin.empty() ? !is_selected(plugin) : item.plugin != plugin.name;
  });
  return items;
}

void check_listed_plugins() {
  for (const char* variable : {kOptionsVariable, kDisableVariable}) {
    for (const ListItem& item : items_of(variable)) {
      if (!item.plugin.empty() && !exists(item.plugin)) {
        fail<SetupError>("{}: {}: there is no plugin {}. `tenon backends` lists them.", variable,
                         item.written, item.plugin);
      }
    }
  }
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; start <= text.size();) {
    std::string_view part = text.substr(start, text.find(separator, start) - start);
    start += part.size() + 1;
    part.remove_prefix(std::min(part.find_first_not_of(' '), part.size()));
    parts.emplace_back(part.substr(0, part.find_last_not_of(' ') + 1));
  }
  return parts;
}

}  // namespace tenon::detail
