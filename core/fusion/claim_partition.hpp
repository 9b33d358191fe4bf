// From the groups that a plugin asks for to subgraphs that can each run as one step.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenon::detail::claiming {

using Nodes = std::vector<uint32_t>;

/// Every node once, in parts that come after all that they depend on, and otherwise much as the
/// nodes did. A part is one node of group 0, or rising nodes of one other group. No group is split
/// unless the groups, taken as single nodes, form a cycle. `earlier[i]` has the nodes that node i
/// follows, which are below i.
std::vector<Nodes> partition(std::span<const int32_t> groups, std::span<const Nodes> earlier);

}  // namespace tenon::detail::claiming
