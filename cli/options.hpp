// The kinds of option that several commands have.
#pragma once

#include <CLI/CLI.hpp>

#include "language.hpp"

namespace tenon::cli {

/// An unset variable of the shell must not pass for an option that was left out.
inline std::string refuse_empty(const std::string& text) {
  return text.empty() ? "it is empty" : "";
}

/// `kind` stands for the value in the help, as FILE does.
CLI::Option* add_text(CLI::App& command, const std::string& flag, std::string& text,
                      const std::string& kind, const std::string& help);

CLI::Option* add_seconds(CLI::App& command, const std::string& flag, double& seconds,
                         const std::string& help, bool may_be_zero = false);

/// `--lang c|cpp`
CLI::Option* add_language(CLI::App& command, Language& language, const std::string& help);

}  // namespace tenon::cli
