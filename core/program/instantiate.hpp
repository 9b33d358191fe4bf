// From a blueprint to the graph for one set of sizes.
#pragma once

#include "program/blueprint.hpp"

namespace tenon::detail {

/// A graph that has passed every check, and is on no device yet. Its inputs are the blueprint's,
/// and then its stored buffers in order. Throws Error with the cause.
Graph instantiate(const Blueprint& blueprint, const DimSizes& sizes);

/// Temporaries of a dtype that the device lacks go to the host, as far as the policy for fallbacks
/// allows. Throws TypeError if the graph cannot run there even so.
void place_on(Graph& graph, DeviceState& device);

/// Gives each dimension of size 1 the stride that it has in a contiguous tensor.
View with_usual_strides(View view);

}  // namespace tenon::detail
