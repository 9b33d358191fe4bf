// Checks of derivatives against central differences. The defaults suit float64 inputs.
#pragma once

#include <functional>
#include <tenon/error.hpp>
#include <tenon/tensor.hpp>
#include <vector>

namespace tenon::autograd {

/// A gradient that is wrong.
class GradcheckError : public Error {
 public:
  using Error::Error;
};

struct GradcheckOptions {
  double eps = 1e-6;
  double atol = 1e-5;
  double rtol = 1e-3;
  /// Otherwise a wrong gradient makes the check return false.
  bool raise_exception = true;
  /// How far two backward passes over the same graph may differ.
  double nondet_tol = 0;
};

using CheckedFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// Compares the whole Jacobian, of each output that requires grad by each input that does. Inputs
/// are perturbed in place and then restored, so `function` may also reach them in other ways. One
/// that overlaps itself is refused, since its elements cannot be perturbed one at a time.
bool gradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs,
               const GradcheckOptions& options = {});

/// gradcheck of the gradients, by the inputs and by `grad_outputs`. Those are one for each output
/// that requires grad, and random by default.
bool gradgradcheck(const CheckedFunction& function, const std::vector<Tensor>& inputs,
                   std::vector<Tensor> grad_outputs = {}, const GradcheckOptions& options = {});

}  // namespace tenon::autograd
