// The softmax family and layer norm: each line is read once, and its result rounded once.
#include <tenon/sdk/arithmetic.hpp>

#include "plan.hpp"
#include "simulation/registers.hpp"

namespace tenon::npu {

using simulation::read;
using simulation::write;

void softmax(const Launch& launch) {
  const int dim = launch.integer(TENON_SOFTMAX_DIM);
  std::vector<double> x(launch.inputs[0].shape[dim]);
  sdk::for_each_line(std::array{launch.outputs[0], launch.inputs[0]}, dim, [&](const auto& lines) {
    read(lines[1], x.data());
    const double greatest = std::ranges::max(x, sdk::precedes<double>);
    double sum = 0;
    for (double& value : x) {
      const double power = std::exp(value - greatest);
      sum += power;
      value = launch.op == TENON_OP_SOFTMAX ? power : value - greatest;
    }
    const double log_sum = std::log(sum);
    for (double& value : x) {
      value = launch.op == TENON_OP_SOFTMAX ? value / sum : value - log_sum;
    }
    write(lines[0], x.data());
  });
}

void softmax_backward(const Launch& launch) {
  const std::array views{launch.outputs[0], launch.inputs[0], launch.inputs[1]};
  const int dim = launch.integer(TENON_SOFTMAX_BACKWARD_DIM);
  const bool is_log = launch.op == TENON_OP_LOG_SOFTMAX_BACKWARD;
  std::vector<double> grad(views[0].shape[dim]);
  std::vector<double> result(grad.size());
  sdk::for_each_line(views, dim, [&](const auto& lines) {
    read(lines[1], grad.data());
    read(lines[2], result.data());
    double sum = 0;
    for (size_t i = 0; i < grad.size(); ++i) {
      sum += is_log ? grad[i] : grad[i] * result[i];
    }
    for (size_t i = 0; i < grad.size(); ++i) {
      grad[i] = is_log ? grad[i] - std::exp(result[i]) * sum : result[i] * (grad[i] - sum);
    }
    write(lines[0], grad.data());
  });
}

}  // namespace tenon::npu
