// TENON_VALIDATE: functions that stand between the host and a plugin's own, and check both sides of
// each call. A broken rule becomes TENON_FAILED with a message, or a line in the log if the
// function returns nothing. A call that the host should not have made never reaches the plugin.
#pragma once

#include <string>

#include "runtime/plugin.hpp"
#include "runtime/settings.hpp"

namespace tenon::detail {

/// Replaces the functions in the plugin's tables. None of its devices has been opened.
void install_validation(Plugin& plugin, Validation level);

/// The first rule that a plugin has broken since the last call, in words, or nothing. To its caller
/// a broken rule looks like any other failure, and so may pass for one that was expected.
std::string take_plugin_violation();

}  // namespace tenon::detail
