#pragma once

#include "faults/mutant.hpp"

namespace tenon::faults {

/// A mutant of the `reference` plugin, whose branch some call of its op can take.
Mutant draw_mutant(uint64_t seed, uint64_t number);

}  // namespace tenon::faults
