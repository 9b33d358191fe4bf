#pragma once

#include <cmath>
#include <tenon/tenon.hpp>
#include <vector>

namespace fashion {

/// The Adam optimizer (Kingma and Ba, 2015), with its usual constants.
class Adam {
 public:
  explicit Adam(const std::vector<tenon::Tensor>& parameters) {
    for (const tenon::Tensor& parameter : parameters) {
      states_.push_back({.parameter = parameter,
                         .mean = tenon::zeros(parameter.sizes(), parameter.options()),
                         .mean_square = tenon::zeros(parameter.sizes(), parameter.options())});
    }
  }

  /// Moves each parameter against its gradient, and drops the gradient.
  void step(double learning_rate) {
    const tenon::NoGradGuard no_grad;
    ++steps_;
    // Both averages start at zero, which biases them until they have seen enough gradients.
    const double mean_share = 1 - std::pow(kBeta1, steps_);
    const double square_share = 1 - std::pow(kBeta2, steps_);
    for (const auto& [parameter, mean, mean_square] : states_) {
      const tenon::Tensor grad = parameter.grad();
      mean.lerp_(grad, 1 - kBeta1);
      mean_square.mul_(kBeta2).addcmul_(grad, grad, 1 - kBeta2);
      parameter.addcdiv_(mean, sqrt(mean_square / square_share) + kEpsilon,
                         -learning_rate / mean_share);
      parameter.set_grad({});
    }
  }

 private:
  static constexpr double kBeta1 = 0.9;
  static constexpr double kBeta2 = 0.999;
  static constexpr double kEpsilon = 1e-8;

  struct State {
    tenon::Tensor parameter;
    tenon::Tensor mean;
    tenon::Tensor mean_square;
  };

  std::vector<State> states_;
  int64_t steps_ = 0;
};

}  // namespace fashion
