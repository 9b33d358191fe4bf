// All that a kernel may take for granted, checked of a graph that may have come from anywhere.
// Each throws Error with the cause.
#pragma once

#include "program/blueprint.hpp"

namespace tenon::detail {

/// After it, no sum or small multiple of the array's offsets overflows.
void check_shape(IntArrayRef shape, DType dtype);
/// For a view that is not empty, and whose sizes have passed check_shape.
void check_bounds(const Graph& graph, const View& view);
/// The op's own rules, and overlap. The views are in bounds, and as many as the op takes.
void check_call(const Graph& graph, const GraphCall& node);

/// Names, tensors and the signature, and the graph at both ends of the ranges. The graph for any
/// other sizes is checked when it is made.
void check_blueprint(const Blueprint& blueprint, const StoredTensors& tensors);

}  // namespace tenon::detail
