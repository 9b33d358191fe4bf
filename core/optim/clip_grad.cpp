#include <cmath>
#include <tenon/autograd.hpp>
#include <tenon/clip_grad.hpp>
#include <tenon/operators.hpp>

#include "runtime/fail.hpp"

namespace tenon::nn::utils {
namespace {

std::vector<Tensor> gradients_of(const std::vector<Tensor>& parameters) {
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : parameters) {
    if (Tensor gradient = parameter.grad(); gradient.defined() && gradient.numel() != 0) {
      gradients.push_back(std::move(gradient));
    }
  }
  return gradients;
}

}  // namespace

Tensor clip_grad_norm_(const std::vector<Tensor>& parameters, double max_norm, double norm_type,
                       bool error_if_nonfinite) {
  const NoGradGuard no_grad;
  const std::vector<Tensor> gradients = gradients_of(parameters);
  if (gradients.empty()) {
    return zeros({});
  }
  std::vector<Tensor> norms;
  norms.reserve(gradients.size());
  for (const Tensor& gradient : gradients) {
    norms.push_back(linalg_vector_norm(gradient, norm_type).to(gradients[0].device()));
  }
  Tensor total = linalg_vector_norm(stack(norms), norm_type);
  if (error_if_nonfinite && !std::isfinite(total.item<double>())) {
    tenon::detail::fail(
        "clip_grad_norm_: the total norm of order {} is non-finite ({}), so the gradients cannot "
        "be "
        "clipped. Without error_if_nonfinite they are scaled by it all the same.",
        norm_type, total.item<double>());
  }
  const Tensor factor = minimum(max_norm / (total + 1e-6), 1);
  for (const Tensor& gradient : gradients) {
    gradient.mul_(factor.to(gradient.device()));
  }
  return total;
}

void clip_grad_value_(const std::vector<Tensor>& parameters, double clip_value) {
  const NoGradGuard no_grad;
  for (const Tensor& gradient : gradients_of(parameters)) {
    gradient.clamp_(-clip_value, clip_value);
  }
}

}  // namespace tenon::nn::utils
