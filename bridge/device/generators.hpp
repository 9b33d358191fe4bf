// PyTorch's generators, over Tenon's.
#pragma once

#include <ATen/core/Generator.h>

#include <tenon/generator.hpp>

namespace tenon::bridge {

at::Generator new_generator(Device device);
/// The one that serves the device's calls without a generator.
const at::Generator& generator_of(Device device);
/// Throws if it is another device type's.
const Generator& numbers_of(const at::Generator& generator);

}  // namespace tenon::bridge
