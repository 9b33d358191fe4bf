#pragma once

#include "graph/graph.hpp"

namespace tenon::detail {

/// Makes a backward graph fit a pass in which only some results have a gradient. `is_given` has an
/// entry for each of its last inputs. The others go, and what is a multiple of one becomes zero
/// without being computed, as it may be zero times an infinity.
///
/// Returns for each output whether it stays: one that only absent gradients lead to does not.
std::vector<bool> drop_absent_gradients(Graph& backward, const std::vector<bool>& is_given);

}  // namespace tenon::detail
