// softmax, log_softmax, cross_entropy and their gradients.
#include "kernels.hpp"
#include "walk.hpp"

namespace tenon::reference {
namespace {

TenonStatus bad_target(const TenonCall& call) {
  return call.host->fail(TENON_BAD_INDEX, "a target is neither a class nor the ignore_index");
}

}  // namespace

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

TenonStatus cross_entropy(const TenonCall& call) {
  const int64_t classes = call.inputs[0]->dl.shape[1];
  for (int64_t row = 0; row < call.inputs[0]->dl.shape[0]; ++row) {
    const auto x = [&](int64_t i) {
      return Element(*call.inputs[0]).along(0, row).along(1, i).value();
    };
    const auto output = [&](int i) { return Element(*call.outputs[i]).along(0, row); };
    const int64_t target = Element(*call.inputs[1]).along(0, row).integer();
    const bool ignored = target == call.attrs[TENON_CROSS_ENTROPY_IGNORE_INDEX].as.i;
    if (!ignored && (target < 0 || target >= classes)) {
      return bad_target(call);
    }
    Real largest = x(0);
    for (int64_t i = 1; i < classes; ++i) {
      largest = maximum(largest, x(i));
    }
    Real sum = 0;
    for (int64_t i = 0; i < classes; ++i) {
      sum += std::exp(x(i) - largest);
    }
    output(0).set(ignored ? 0 : largest - x(target) + std::log(sum));
    output(1).set(largest);
    output(2).set(std::log(sum));
  }
  return TENON_OK;
}

TenonStatus cross_entropy_backward(const TenonCall& call) {
  const DLTensor& shape = call.outputs[0]->dl;
  for (int64_t row = 0; row < shape.shape[0]; ++row) {
    const auto input = [&](int i) { return Element(*call.inputs[i]).along(0, row); };
    const int64_t target = input(2).integer();
    const bool ignored = target == call.attrs[TENON_CROSS_ENTROPY_BACKWARD_IGNORE_INDEX].as.i;
    if (!ignored && (target < 0 || target >= shape.shape[1])) {
      return bad_target(call);
    }
    const Element out = Element(*call.outputs[0]).along(0, row);
    for (int64_t i = 0; i < shape.shape[1]; ++i) {
      const Real probability =
          std::exp(input(1).along(1, i).value() - input(3).value() - input(4).value());
      out.along(1, i).set(ignored ? 0 : input(0).value() * (probability - (i == target ? 1 : 0)));
    }
  }
  return TENON_OK;
}

}  // namespace tenon::reference
