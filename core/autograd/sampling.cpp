#include "autograd/sampling.hpp"

namespace tenon::detail {

constinit thread_local Sampling* current_sampling = nullptr;

Sampling::Parameter* Sampling::find(const Tensor& tensor) {
  if (!tensor.defined() || !is_on(kAutogradLayer)) {
    return nullptr;
  }
  const auto found = parameters.find(&impl(tensor));
  return found != parameters.end() ? &found->second : nullptr;
}

bool Sampling::hides(std::string_view op, const Tensor& tensor) {
  if (tensor.defined() && impl(tensor).tracks_base && find(impl(tensor).base) != nullptr) {
    fail("per-sample gradients: {} got a view of a parameter, which no rule can cover", op);
  }
  const Parameter* parameter = find(tensor);
  if (parameter != nullptr && parameter->rules == 0) {
    fail(
        "per-sample gradients: {} has no rule for a parameter of the shape {}. Register one for "
        "the layer that calls it, or use vmap(grad(...)).",
        op, tensor.sizes());
  }
  return parameter != nullptr;
}

}  // namespace tenon::detail
