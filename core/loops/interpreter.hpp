// What a nest means: the oracle of the transformations.
#pragma once

#include <vector>

#include "loops/nest.hpp"
#include "numerics/host_array.hpp"

namespace tenon::detail::loops {

/// The arrays after the nest has run. `arrays[i]` holds array i, unless that is a local. Throws at
/// an index outside its array, at a read of a local that was not written, and at a variable or a
/// local outside its loop.
///
/// Parallel and vector loops run from their last iteration to their first, so that a mark which is
/// wrong changes the result.
std::vector<HostArray> interpret(const Nest& nest, std::vector<HostArray> arrays);

}  // namespace tenon::detail::loops
