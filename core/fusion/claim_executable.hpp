// A plugin's executable, as a node of a graph.
#pragma once

#include <tenon/extensions/graph.h>

#include "graph/graph.hpp"

namespace tenon::detail::claiming {

/// TenonGraph.allowed, under the program's settings now.
uint32_t allowed_flags();

/// Takes over `handle`. The task's operands are all of the subgraph's inputs and outputs.
std::shared_ptr<const Task> make_executable(DeviceState& device, const TenonGraphTable& table,
                                            void* handle, size_t input_count, std::string name);

}  // namespace tenon::detail::claiming
