#pragma once

#include "graph/graph.hpp"

namespace tenon::detail {

/// Where fusible nodes read only parts of an elementwise result, makes each part from the same part
/// of the inputs, so that it can stay in registers: the gates of an LSTM cell, say. Likewise gives
/// each fusible reader of a fill a fill of its own. No element is computed more often than before.
void sink_views(Graph& graph);

}  // namespace tenon::detail
