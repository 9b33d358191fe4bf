// softmax, log_softmax and their gradients.
#include "kernels.hpp"
#include "walk.hpp"

namespace tenon::reference {

TenonStatus softmax(const TenonCall& call) {
  const bool logarithm = call.op == TENON_OP_LOG_SOFTMAX;
  const int dim = call.attrs[TENON_SOFTMAX_DIM].as.i;  // where log_softmax has it too
  const int64_t size = call.inputs[0]->dl.shape[dim];
  for (Walk walk({call.outputs[0], call.inputs[0]}, {dim}); !walk.done(); walk.next()) {
    const auto x = [&](int64_t i) { return walk[1].along(dim, i).value(); };
    Real largest = x(0);
    for (int64_t i = 1; i < size; ++i) {
      largest = maximum(largest, x(i));
    }
    // If the largest is NaN or infinite, the sum is NaN and so is the whole line.
    Real sum = 0;
    for (int64_t i = 0; i < size; ++i) {
      sum += std::exp(x(i) - largest);
    }
    const Real log_sum = std::log(sum);
    for (int64_t i = 0; i < size; ++i) {
      const Real shifted = x(i) - largest;
      walk[0].along(dim, i).set(logarithm ? shifted - log_sum : std::exp(shifted) / sum);
    }
  }
  return TENON_OK;
}

TenonStatus softmax_backward(const TenonCall& call) {
  const int dim = call.attrs[TENON_SOFTMAX_BACKWARD_DIM].as.i;
  const int64_t size = call.inputs[0]->dl.shape[dim];
  Walk walk({call.outputs[0], call.inputs[0], call.inputs[1]}, {dim});
  const auto grad = [&](int64_t i) { return walk[1].along(dim, i).value(); };
  const auto result = [&](int64_t i) { return walk[2].along(dim, i).value(); };
  for (; !walk.done(); walk.next()) {
    Real sum = 0;
    for (int64_t i = 0; i < size; ++i) {
      sum += grad(i) * result(i);
    }
    for (int64_t i = 0; i < size; ++i) {
      walk[0].along(dim, i).set(result(i) * (grad(i) - sum));
    }
  }
  return TENON_OK;
}

TenonStatus log_softmax_backward(const TenonCall& call) {
  const int dim = call.attrs[TENON_LOG_SOFTMAX_BACKWARD_DIM].as.i;
  const int64_t size = call.inputs[0]->dl.shape[dim];
  Walk walk({call.outputs[0], call.inputs[0], call.inputs[1]}, {dim});
  const auto grad = [&](int64_t i) { return walk[1].along(dim, i).value(); };
  const auto result = [&](int64_t i) { return walk[2].along(dim, i).value(); };
  for (; !walk.done(); walk.next()) {
    Real sum = 0;
    for (int64_t i = 0; i < size; ++i) {
      sum += grad(i);
    }
    for (int64_t i = 0; i < size; ++i) {
      walk[0].along(dim, i).set(grad(i) - std::exp(result(i)) * sum);
    }
  }
  return TENON_OK;
}

}  // namespace tenon::reference
