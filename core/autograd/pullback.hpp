// Differentiating a function, not a tensor: each argument gets a node of its own, so transforms
// that are nested, or that meet the same tensor twice, cannot mistake each other's derivatives.
#pragma once

#include <functional>
#include <vector>

#include "autograd/node.hpp"

namespace tenon::detail {

using Tensors = std::vector<Tensor>;
using TensorFunction = std::function<Tensors(const Tensors&)>;

/// Errors name `caller`, which lives for good.
class Pullback {
 public:
  Pullback(std::string_view caller, TensorList primals, const TensorFunction& function);

  /// The function's results. They have a history only if something outside can use it.
  const Tensors& results() const { return released_; }

  /// A gradient for each primal, from cotangents for the first results. An undefined one is zero.
  Tensors operator()(TensorList cotangents, bool keeps_graph = true,
                     std::optional<bool> create_graph = {}) const;

 private:
  std::string_view caller_;
  Tensors arguments_;
  Tensors results_;
  Tensors released_;
};

/// Whether the history of `tensor` has any of `sources` in it.
bool leads_to(const Tensor& tensor, TensorList sources);

/// The function's results, and a tangent for each.
std::pair<Tensors, Tensors> push_forward(std::string_view caller, TensorList primals,
                                         TensorList tangents, const TensorFunction& function);

}  // namespace tenon::detail
