// How a module reaches the emulator, whose symbols the plugin's binary does not export.
#pragma once

#include <emulator/threads.hpp>

namespace emulator {

/// Each module has one, named `emulator_links`, which loading it fills in.
struct ModuleLinks {
  const Position* position;
  decltype(&emulator::barrier) barrier;
  decltype(&emulator::exchange) exchange;
  decltype(&emulator::trap) trap;
};

}  // namespace emulator
