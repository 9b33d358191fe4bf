// From scheduled loop nests to the steps of <tenon/extensions/compile.h>.
#pragma once

#include <span>

#include "loops/nest.hpp"
#include "schedule/schedule.hpp"

namespace tenon::detail {

/// One kernel for each statement of the nest's body, whose parallel loops are outermost and which
/// has no conditions. A local that one kernel stores and loads at the same position becomes a
/// value, or a RECALL; one that another kernel loads becomes an array. Each value is computed once,
/// outside every loop that it does not depend on and that is not parallel.
///
/// `origins` are as in Lowered, and index `arrays`.
Schedule flatten(const loops::Nest& nest, std::span<const int32_t> origins,
                 std::vector<Formula::Array> arrays);

}  // namespace tenon::detail
