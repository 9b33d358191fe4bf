// The only processes that load the plugin under test: probes, and workers.
#pragma once

#include <optional>
#include <string>

#include "cases/backend_info.hpp"
#include "runner/child_process.hpp"
#include "runtime/discovery.hpp"

namespace tenon::conformance {

/// The argument that makes this program a worker, which answers each Case with a Result.
inline constexpr const char* kWorkerRole = "__worker";
/// Followed by a folder, into which it writes the operands of each Case instead.
inline constexpr const char* kExporterRole = "__exporter";

/// Call this first in main(). In a child process it does the child's work and gives the exit
/// status.
std::optional<int> serve_if_child(int argc, char** argv);

/// Loads a plugin in a child process, and opens nothing.
BackendInfo probe_file(const detail::PluginFile& file, Seconds timeout);
BackendInfo probe_selected(Seconds timeout);

/// The selected backend, once a child process has opened its device, the host's and the oracle's.
/// Throws SetupError.
BackendInfo require_selected(Seconds timeout);

}  // namespace tenon::conformance
