// The process-wide settings that start from TENON_* variables.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <tenon/fallback.hpp>

namespace tenon::detail {

enum class Validation : uint8_t {
  off,
  all,
  calls,  ///< all but what needs the operands' bytes
};

struct Settings {
  int log_level;  ///< the lowest TENON_LOG_* that is shown
  std::atomic<int> thread_count;
  std::atomic<FallbackPolicy> fallback;
  Validation validation;
};

/// Reads the variables on first use. Throws SetupError if one makes no sense.
Settings& settings();

/// A variable's value. An empty one counts as not set.
std::optional<std::string> environment(const char* name);

/// A whole number of 0 or more that is all of `text`.
std::optional<int> parse_count(std::string_view text);

}  // namespace tenon::detail
