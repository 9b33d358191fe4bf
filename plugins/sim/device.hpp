#pragma once

#include <tenon/plugin.h>

#include <span>

#include "memory.hpp"
#include "options.hpp"

struct TenonDevice {
  const int32_t index;
  const tenon::sim::Options options;
  tenon::sim::Memory memory{options.memory};
  std::atomic<uint64_t> streams_created = 0;
};

namespace tenon::sim {

std::span<const TenonKernel> kernels();

}  // namespace tenon::sim
