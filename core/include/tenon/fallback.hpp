#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace tenon {

/// What happens when an op cannot stay on its device and would run on the host.
enum class FallbackPolicy : uint8_t {
  allow,
  warn,   ///< once per op and backend
  error,  ///< throws before the op writes anything
};

/// For the whole process. It starts at TENON_FALLBACK, or `warn`.
FallbackPolicy fallback_policy();
void set_fallback_policy(FallbackPolicy policy);

/// How many calls of each op have run on the host in place of their device.
std::map<std::string, int64_t> fallback_counts();

}  // namespace tenon
