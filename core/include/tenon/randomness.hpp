#pragma once

#include <cstdint>

namespace tenon::func {

/// What a random op does inside vmap.
enum class Randomness : uint8_t { error, same, different };

}  // namespace tenon::func
