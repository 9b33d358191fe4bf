#include "coverage.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace tenon::fuzz {
namespace {

constexpr int kSlotBits = 18;

// A slot stands for a pair of consecutive blocks. The callback calls no library template, since the
// linker could choose a copy that calls it back.
uint8_t hits[1 << kSlotBits];
uint32_t touched[1 << kSlotBits];
size_t touched_count = 0;
uint32_t previous_block = 0;
/// A bit for each power of two that a slot's hits have come to.
uint8_t seen[1 << kSlotBits];

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): the compiler's name
extern "C" void __sanitizer_cov_trace_pc() {
  // From this function's own address, so that a seed gives the same run wherever it is loaded.
  const uint64_t place = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                         reinterpret_cast<uintptr_t>(&__sanitizer_cov_trace_pc);
  const auto block = static_cast<uint32_t>(place * 0x9E3779B97F4A7C15 >> (64 - kSlotBits));
  const uint32_t slot = block ^ previous_block;
  previous_block = block >> 1;
  if (hits[slot] == 0) {
    touched[touched_count++] = slot;
  }
  hits[slot] += hits[slot] < UINT8_MAX ? 1 : 0;
}

bool take_new_coverage() {
  bool is_new = false;
  for (size_t i = 0; i < touched_count; ++i) {
    const uint32_t slot = touched[i];
    const uint8_t bit = std::bit_floor(std::exchange(hits[slot], 0));
    is_new = is_new || (seen[slot] & bit) == 0;
    seen[slot] |= bit;
  }
  touched_count = 0;
  previous_block = 0;
  return is_new;
}

size_t covered_branches() { return sizeof seen - std::ranges::count(seen, 0); }

}  // namespace tenon::fuzz
