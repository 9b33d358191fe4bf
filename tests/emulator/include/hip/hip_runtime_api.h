// Stands in for HIP's header. It adds the functions on modules.
#pragma once

#include <hip/hip_runtime.h>

#include <emulator/modules.hpp>

// NOLINTBEGIN(readability-identifier-naming): the vendor's names

#define HIP_LAUNCH_PARAM_BUFFER_POINTER ((void*)0x01)
#define HIP_LAUNCH_PARAM_BUFFER_SIZE ((void*)0x02)
#define HIP_LAUNCH_PARAM_END ((void*)0x03)

using hipModule_t = emulator::Module*;
using hipFunction_t = emulator::Function*;

inline constexpr auto& hipModuleLoadData = emulator::load_module;
inline constexpr auto& hipModuleUnload = emulator::unload_module;
inline constexpr auto& hipModuleGetFunction = emulator::get_function;
inline constexpr auto& hipModuleLaunchKernel = emulator::launch_function;

// NOLINTEND(readability-identifier-naming)
