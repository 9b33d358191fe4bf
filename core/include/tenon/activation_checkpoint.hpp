// Activation checkpointing: time in exchange for memory.
#pragma once

#include <functional>
#include <tenon/tensor.hpp>

namespace tenon::detail {

/// Runs `forward`, whose graph keeps none of the values that it would save for backward. When a
/// backward pass first needs one it calls `replay`, which has to run the same ops on the same
/// `inputs`. That sees this call's autocast state and, with `preserve_rng_state`, its random
/// numbers.
void run_checkpointed(const std::function<void()>& forward, std::function<void()> replay,
                      TensorList inputs, bool preserve_rng_state = true);

}  // namespace tenon::detail

namespace tenon::utils {

/// Returns `function(args...)`, and computes it again during backward in place of keeping what it
/// saves. The graph holds copies of the function and the arguments, so whatever they refer to has
/// to last until backward. Tensors that the function captures get their gradients as usual.
template <class Function, class... Args>
auto checkpoint(Function function, const Args&... args) {
  std::vector<Tensor> inputs;
  [[maybe_unused]] const auto collect = [&]<class Arg>(const Arg& arg) {
    if constexpr (std::is_same_v<Arg, Tensor>) {
      inputs.push_back(arg);
    }
  };
  (collect(args), ...);
  std::optional<std::decay_t<decltype(function(args...))>> result;
  detail::run_checkpointed([&] { result.emplace(function(args...)); },
                           [function, args...]() mutable { function(args...); }, inputs);
  return std::move(*result);
}

}  // namespace tenon::utils
