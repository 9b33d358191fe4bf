// A subcommand of `tenon`. Each has a file of its own, which defines one Command.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <map>
#include <string>

namespace tenon::cli {

/// Runs a command whose arguments have been parsed, and returns the exit status. Throws SetupError
/// for a wrong call or set-up.
using Action = std::function<int()>;

/// Defining one at namespace scope adds the command.
struct Command {
  /// Adds the description and the options to `command`.
  using Declare = Action (*)(CLI::App& command);

  Command(const char* name, Declare declare) { all().emplace(name, declare); }

  static std::map<std::string, Declare>& all();
};

inline constexpr const char* kEnvironmentHelp = R"(Environment:
  TENON_BACKEND: NAME, NAME:INDEX or the path of a plugin. The default is cpu.
  TENON_PLUGIN_PATH: more folders that hold libtenon_NAME.so, separated by colons.
  TENON_FALLBACK: with `error`, an op that would run on the host fails.
  TENON_OPTIONS: NAME=VALUE,... for the backend. `tenon backends` lists each plugin's.
  TENON_DISABLE_KERNELS: kernels to switch off, such as add,exp:float32,@10-20.
  TENON_VALIDATE: with 1, both sides of every call of a plugin are checked.

Exit status: 0 for success, 1 for a failed check, 2 for a wrong call or set-up.)";

}  // namespace tenon::cli
