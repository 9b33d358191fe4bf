// What the host offers plugins, and how a plugin's failure becomes an exception.
#pragma once

#include <tenon/plugin.h>

#include <string>
#include <string_view>

namespace tenon::detail {

extern const TenonHost host_services;

/// What the plugin said of the failure that it has just returned on this thread: perhaps nothing.
/// Whatever `status` is, that is then forgotten.
std::string take_message(TenonStatus status);
/// The same, or else what the status means.
std::string take_failure(TenonStatus status);

/// Throws the exception that matches `status`, as "`what`: the plugin's message".
[[noreturn]] void throw_failure(TenonStatus status, std::string_view what);

}  // namespace tenon::detail
