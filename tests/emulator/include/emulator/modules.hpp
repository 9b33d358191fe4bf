// Code that is compiled at run time. The parameters are those of both vendors' functions.
#pragma once

#include <emulator/runtime.hpp>

namespace emulator {

struct Module;
struct Function;

/// `image` is from the emulator's NVRTC or hiprtc, for the current device's architecture.
Error load_module(Module** module, const void* image);
/// Waits for the device.
Error unload_module(Module* module);
Error get_function(Function** function, Module* module, const char* name);
/// The parameters are in a buffer that `extra` names, and all of them are addresses.
Error launch_function(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned dynamic_shared,
                      Stream* stream, void** parameters, void** extra);

}  // namespace emulator
