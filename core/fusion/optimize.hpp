// From a captured graph to the one that runs.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.hpp"

namespace tenon::detail {

/// Lets plugins claim subgraphs, and decomposes and fuses the rest for those that can compile.
/// Adds a line to `notes` for whatever a plugin declined.
Graph optimize(Graph graph, std::vector<std::string>& notes);

}  // namespace tenon::detail
