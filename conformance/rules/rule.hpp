// The runtime tier: the numbered rules of <tenon/plugin.h>, on the plugin's own tables.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cases/backend_info.hpp"
#include "cases/case.hpp"

namespace tenon::conformance {

class RawDevice;

/// One way to break one rule.
struct Rule {
  std::string_view number;
  std::string_view aspect;
  /// Throws a Verdict, or returns if the rule holds.
  void (*check)(RawDevice& device);
  /// Null if it applies to every backend.
  bool (*applies)(const BackendInfo& backend) = nullptr;
  bool needs_closed_device = false;
};

std::span<const Rule> device_rules();
std::span<const Rule> allocator_rules();
std::span<const Rule> format_rules();
std::span<const Rule> stream_rules();
const std::vector<Rule>& all_rules();

/// "runtime.ALLOC_5.upload"
std::string case_name(const Rule& rule);

void check_rule(const Case& c);

}  // namespace tenon::conformance
