// What a launch must agree with, read from a SPIR-V module of one kernel.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace emulator::ze {

struct Parameter {
  uint64_t bytes;
  bool is_address;
};

struct Signature {
  std::string name;
  uint32_t version = 0;  ///< as ZE_MAKE_VERSION gives it
  uint32_t group_size = 0;
  bool needs_float64 = false;
  uint64_t local_bytes = 0;
  std::vector<Parameter> parameters;
};

Signature signature_of(std::span<const uint32_t> module);

}  // namespace emulator::ze
