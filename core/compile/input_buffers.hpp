#pragma once

#include <set>

#include "graph/graph.hpp"

namespace tenon::detail {

/// A recording has one buffer for each storage from outside. This cuts those down to the stretches
/// that the graph's inputs lie in, so that the next call's may lie anywhere: at another offset, or
/// in storages of their own. It adds to `pinned` the buffers that have to start where their storage
/// does, as the graph reaches past its inputs.
void narrow_input_buffers(Graph& graph, std::set<BufferId>& pinned);

}  // namespace tenon::detail
