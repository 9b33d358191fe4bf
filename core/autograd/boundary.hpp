#pragma once

#include <span>
#include <vector>

#include "autograd/node.hpp"

namespace tenon::detail {

/// The backward pass through a part of the graph alone: the gradient that arrives at each edge, or
/// an undefined one. It runs nothing that lies at or past them, and frees nothing. An edge that is
/// named twice gets its gradient the first time.
std::vector<Tensor> gradients_at_boundary(TensorList outputs, std::vector<Tensor> seeds,
                                          std::span<const Edge> boundary);

/// Whether `part` stays between the first and the last element of `whole`, which has its storage
/// and its dtype.
bool lies_within(const Tensor& part, const Tensor& whole);

/// While it is not null, autograd::grad adds to it the edges whose gradients it is asked for.
extern constinit thread_local std::vector<Edge>* watched_targets;

/// For each output, whether another was computed from it, on this side of the boundary.
std::vector<bool> find_used(TensorList outputs, std::span<const Edge> boundary);

}  // namespace tenon::detail
