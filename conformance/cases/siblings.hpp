// Calls that differ from another in one thing, which a cache with half a key takes for that one.
#pragma once

#include "cases/resize.hpp"

namespace tenon::conformance {

/// For a case of the kernel tier whose entry has this TENON_LAYOUT_*. Each name says what differs.
/// The op refuses some of them.
std::vector<Variant> siblings_of(const Op& op, const Case& c, uint32_t layout);

}  // namespace tenon::conformance
