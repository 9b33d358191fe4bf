// The options that a plugin declares. `backend` is a plugin's name or path. These functions load
// it, and open no device.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tenon {

/// Each option's value: its default, or what TENON_OPTIONS or the program has given.
std::map<std::string, std::string> backend_options(std::string_view backend);

/// Throws SetupError for an unknown name, a bad value, or a change after the first use of one of
/// the plugin's devices.
void set_backend_option(std::string_view backend, std::string_view name, std::string_view value);

}  // namespace tenon
