// A gradient for each example of a batch, from one backward pass:
//
//     nn::utils::call_for_per_sample_grads(model)(x).sum().backward();
//     const Tensor gradients = model->weight.grad_sample();  // [examples, the weight's shape...]
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <tenon/nn/module.hpp>

namespace tenon::detail {

/// For its life, this thread's ops record `parameters` as call_for_per_sample_grads describes.
class PerSampleGradients {
 public:
  PerSampleGradients(const nn::Named<Tensor>& parameters, int64_t batch_size,
                     std::string_view loss_reduction = "sum");
  ~PerSampleGradients();
  PerSampleGradients(const PerSampleGradients&) = delete;
  PerSampleGradients& operator=(const PerSampleGradients&) = delete;

  /// The size of dimension 0 in all of them. Throws if they disagree, or there is none.
  static int64_t batch_size_of(const nn::Named<Tensor>& inputs);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::detail

namespace tenon::nn::utils {

/// `module`, called such that backward gives its parameters a grad_sample() and no grad(). Each op
/// that takes one must have a rule, and a result with the examples in dimension 0. By default, the
/// arguments give the batch size. `loss_reduction` is "sum", or "mean" to undo a division by it.
template <class Impl>
auto call_for_per_sample_grads(const ModuleHolder<Impl>& module,
                               std::optional<int64_t> batch_size = {},
                               const std::string& loss_reduction = "sum") {
  return [=](auto&&... args) {
    Named<Tensor> inputs;
    size_t position = 0;
    const auto note = [&](const auto& arg) {
      if constexpr (std::is_same_v<decltype(arg), const Tensor&>) {
        inputs.emplace_back("argument " + std::to_string(position), arg);
      }
      ++position;
    };
    (note(args), ...);
    const detail::PerSampleGradients recording(
        module->named_parameters(),
        batch_size ? *batch_size : detail::PerSampleGradients::batch_size_of(inputs),
        loss_reduction);
    return module(std::forward<decltype(args)>(args)...);
  };
}

/// From a layer's inputs and the gradient of its result, each parameter's gradient for each
/// example.
using PerSampleRule = std::function<std::vector<Tensor>(TensorList inputs, const Tensor& gradient)>;

/// For the forward of a layer of one's own: `forward()`, which may use `parameters` in any way, as
/// `rule` gives their per-sample gradients. Outside call_for_per_sample_grads it is only
/// `forward()`.
Tensor with_per_sample_rule(std::string_view name, TensorList inputs, TensorList parameters,
                            const std::function<Tensor()>& forward, PerSampleRule rule);

}  // namespace tenon::nn::utils
