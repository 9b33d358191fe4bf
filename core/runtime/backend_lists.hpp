// The variables that hold a list for each backend. Commas separate the items. One that starts with
// `PLUGIN.` is for that plugin, and any other for the plugin that TENON_BACKEND selects.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/plugin.hpp"

namespace tenon::detail {

inline constexpr const char* kOptionsVariable = "TENON_OPTIONS";
inline constexpr const char* kDisableVariable = "TENON_DISABLE_KERNELS";

struct ListItem {
  std::string written;  ///< all of it, for messages
  bool negated;         ///< it starts with `-`
  std::string plugin;   ///< empty if it names none
  std::string text;     ///< the rest
};

std::vector<ListItem> items_for(const Plugin& plugin, const char* variable);

/// Throws SetupError if an item is for a plugin that does not exist, and so would have no effect.
void check_listed_plugins();

/// The parts between separators, without the spaces around them.
std::vector<std::string> split(std::string_view text, char separator);

}  // namespace tenon::detail
