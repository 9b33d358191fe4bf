#pragma once

#include <tenon/plugin.h>

#include <span>

#include "memory.hpp"
#include "options.hpp"

struct TenonDevice {
  const int32_t index;
  tenon::sim::Memory memory{static_cast<uint64_t>(tenon::sim::options.memory)};
  std::atomic<uint64_t> streams_created = 0;
};

namespace tenon::sim {

std::span<const TenonKernel> kernels();

}  // namespace tenon::sim
