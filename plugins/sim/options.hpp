#pragma once

#include <tenon/extensions/options.h>

namespace tenon::sim {

/// The host fills these in before it counts the devices.
struct Options {
  int64_t memory;
  int64_t delay;
  int64_t uncached;
};

extern Options options;
extern const TenonOptionTable option_table;

}  // namespace tenon::sim
