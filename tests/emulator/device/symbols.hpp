// What the compiler left behind about kernels, read from the running binary.
#pragma once

#include <cstddef>
#include <emulator/runtime.hpp>
#include <span>
#include <string>
#include <vector>

namespace emulator {

/// The kernel's name, for messages.
std::string name_of(KernelAddress kernel);

/// The first argument of its `__launch_bounds__`, or the device's limit.
unsigned launch_bound(KernelAddress kernel);

/// The zero-initialised static variables of the function in which `marker` is one, but for markers.
/// Throws if the binary was stripped.
std::vector<std::span<std::byte>> statics_beside(const void* marker);

}  // namespace emulator
