// The options of the commands that have many.
#pragma once

#include <CLI/CLI.hpp>

#include "runner/conform.hpp"

namespace tenon::cli {

/// An unset variable of the shell must not pass for an option that was left out.
inline std::string refuse_empty(const std::string& text) {
  return text.empty() ? "it is empty" : "";
}

CLI::Option* add_seconds(CLI::App& command, const std::string& flag, double& seconds,
                         const std::string& help);

/// Returns them.
std::vector<CLI::Option*> add_report_options(CLI::App& command,
                                             conformance::ReportOptions& options);

void add_conform_options(CLI::App& command, conformance::ConformOptions& options);

}  // namespace tenon::cli
