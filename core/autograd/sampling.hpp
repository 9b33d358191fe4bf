// Per-sample gradients, as far as autograd has to know them. core/transforms has the rules.
#pragma once

#include <unordered_map>

#include "autograd/node.hpp"

namespace tenon::detail {

/// A call whose parameters get a gradient for each example. They are never recorded as inputs.
struct Sampling {
  struct Parameter {
    Tensor tensor;
    /// Takes the gradients of all examples, one after the other in dimension 0.
    NodeRef sink;
    /// How many of the rules that are running give its gradients.
    int rules = 0;
  };

  /// Null if it is none of them, or autograd would not record its use.
  Parameter* find(const Tensor& tensor);
  /// Whether it is one of them. Throws, naming `op`, if no rule covers it.
  bool hides(std::string_view op, const Tensor& tensor);

  int64_t examples = 0;
  /// What each gradient is multiplied by.
  int64_t factor = 1;
  std::unordered_map<const TensorImpl*, Parameter> parameters;
};

/// This thread's, or null.
extern constinit thread_local Sampling* current_sampling;

}  // namespace tenon::detail
