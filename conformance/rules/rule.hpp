// The runtime tier: the numbered rules of <tenon/plugin.h>, on the plugin's own tables.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "cases/backend_info.hpp"
#include "cases/case.hpp"

namespace tenon::conformance {

class RawDevice;

/// What the process that runs a check has done before it, and does after it.
enum class Process : uint8_t {
  shared,   ///< it has opened the device, and runs other cases too
  fresh,    ///< it has opened nothing, and runs nothing else
  exiting,  ///< the same, and it must then exit cleanly
};

/// One way to break one rule.
struct Rule {
  std::string_view number;
  std::string_view aspect;
  /// Returns if the rule holds. It skips the case if the device gives no way to tell.
  void (*check)(RawDevice& device);
  /// Whether the backend has what the rule is about. Null if every backend has.
  bool (*applies)(const BackendInfo& backend) = nullptr;
  /// Checks that repeat a call, launch every kernel or move much memory are not for a smoke test.
  Level level = Level::smoke;
  Process process = Process::shared;
};

std::span<const Rule> abi_rules();
std::span<const Rule> device_rules();
std::span<const Rule> allocator_rules();
std::span<const Rule> format_rules();
std::span<const Rule> transfer_rules();
std::span<const Rule> stream_rules();
std::span<const Rule> event_rules();
std::span<const Rule> launch_rules();
std::span<const Rule> leak_rules();
std::span<const Rule> compile_rules();
const std::vector<Rule>& all_rules();

inline bool has_streams(const BackendInfo& backend) { return backend.asynchronous; }
inline bool has_callbacks(const BackendInfo& backend) { return backend.has_callbacks; }
inline bool has_kernels(const BackendInfo& backend) {
  return std::ranges::any_of(backend.kernels, &KernelDescription::dtypes);
}
inline bool has_pinned(const BackendInfo& backend) { return backend.has_pinned; }

/// "runtime.ALLOC_5.upload"
std::string case_name(const Rule& rule);

void check_rule(const Case& c);

}  // namespace tenon::conformance
