// Which node a tensor's gradient goes to, also after writes in place and through views.
#pragma once

#include "autograd/node.hpp"

namespace tenon::detail {

inline bool requires_grad(const TensorImpl& tensor) {
  return (layers_of(tensor) & kAutogradLayer) != 0;
}

/// Empty if the tensor does not require grad.
Edge gradient_edge(const Tensor& tensor);

/// Makes `edge` the tensor's own, and the tensor one that requires grad.
void set_history(const Tensor& tensor, Edge edge);

/// Throws if a recorded op cannot write to the tensor.
void check_recordable_write(std::string_view op, const Tensor& tensor);

/// Records that the tensor now holds `edge`'s output. Through a view, that changes the history of
/// its base, and with it that of every other view.
void record_write(const Tensor& tensor, Edge edge);

}  // namespace tenon::detail
