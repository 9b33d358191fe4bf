// The transforms that differentiate, by all of a function's arguments.
#pragma once

#include <tenon/func.hpp>

#include "autograd/pullback.hpp"

namespace tenon::detail {

/// A function's results or their derivatives, and those that are only passed on.
struct WithAux {
  Tensors values;
  Tensors aux;
};
using FunctionWithAux = std::function<WithAux(const Tensors&)>;

/// A gradient for each primal, and all of the function's results.
WithAux gradients_of(const TensorFunction& function, const Tensors& primals);

/// For each result, the Jacobian by each primal.
WithAux jacobians_by_rows(const FunctionWithAux& function, const Tensors& primals,
                          std::optional<int64_t> chunk_size);
WithAux jacobians_by_columns(const FunctionWithAux& function, const Tensors& primals,
                             std::optional<int64_t> chunk_size, func::Randomness randomness);

/// `argnums` among `count` arguments, counted from 0. Throws if there is none, or one twice.
std::vector<size_t> checked_argnums(std::string_view caller, std::span<const int64_t> argnums,
                                    size_t count);

}  // namespace tenon::detail
