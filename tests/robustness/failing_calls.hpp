// Makes chosen calls of a real plugin fail, by standing in the host's copies of its tables.
#pragma once

#include <tenon/plugin.h>

#include <map>
#include <set>
#include <string>
#include <tenon/device.hpp>

namespace tenon::testing {

/// The message of each such failure.
inline constexpr const char* kPlannedFailure = "a planned failure";

/// TENON_BACKEND's device, with its plugin's calls going through here. If the variable
/// EVERY_TENSOR_ALLOCATES is set, the host keeps no cache for it.
Device device_with_failing_calls();

/// The buffers, pinned blocks, events and compiled kernels that the host has yet to give back.
std::map<std::string, int64_t> held_from_plugin();

struct FailurePlan {
  /// Only calls that allocate count, and they are out of memory. Otherwise all that have a status.
  bool allocations = false;
  /// The first call that fails is of this function. Each function's calls are counted by
  /// themselves, as how often the host polls an event depends on timing.
  std::string function;
  /// Which of them it is, from 0.
  int64_t first = 0;
  /// Whether all later ones fail too.
  bool lasts = false;
};

/// Follows the plan for a scope. Only this thread may use the device meanwhile.
class Failing {
 public:
  explicit Failing(FailurePlan plan);
  ~Failing();
  Failing(const Failing&) = delete;
  Failing& operator=(const Failing&) = delete;

  /// False if there were too few calls.
  static bool has_struck();
  /// The functions that could have failed, and were called.
  static std::set<std::string> functions();
};

}  // namespace tenon::testing
