#pragma once

#include <cstdint>
#include <optional>

namespace tenon::sim {

struct Options {
  /// TENON_SIM_MEMORY: the bytes that each device has.
  uint64_t memory = uint64_t{4} << 30;
  /// TENON_SIM_DELAY: the seed of the streams' delays. Without one there are none.
  std::optional<uint64_t> delay_seed;
  /// TENON_SIM_UNCACHED: a buffer for each tensor, so that an overrun or a late use leaves it.
  bool uncached = false;

  /// Throws, naming the variable, if a value makes no sense.
  static Options from_environment();
};

}  // namespace tenon::sim
