// Where an operand's elements lie, and elements on the host.
#pragma once

#include <cstddef>
#include <cstring>
#include <string>
#include <vector>

#include "cases/case.hpp"
#include "cases/random.hpp"
#include "numerics/placement.hpp"

namespace tenon::conformance {

using Bytes = std::vector<std::byte>;

using detail::HostArray;
using detail::index_of;
using detail::Placement;

/// `alignment` is in bytes, and holds for the element at index (0, ..., 0).
Placement place(DType dtype, const Shape& shape, Layout layout, Random random,
                int64_t alignment = 1);

/// For an output whose layout is in_place, shifted or mirrored.
Placement place_over(const Placement& input, const Shape& shape, Layout layout);

}  // namespace tenon::conformance
