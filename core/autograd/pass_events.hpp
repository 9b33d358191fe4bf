// For what acts on gradients as a backward pass goes, and across processes.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "autograd/node.hpp"

namespace tenon::detail {

/// Calls `callback(succeeded)` as the outermost backward() on this thread ends. If one throws, the
/// rest are told that it has failed. Throws outside any.
void after_backward(std::function<void(bool)> callback);
/// Whether after_backward may be called. autograd::grad does not count.
bool is_inside_backward();

/// The gradients at `targets` from those at `roots`, with the hooks run and nothing freed.
std::vector<Tensor> gradients_between(std::span<const Edge> roots, std::vector<Tensor> seeds,
                                      std::span<const Edge> targets);

}  // namespace tenon::detail
