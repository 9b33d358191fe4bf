// The softmax family and layer norm: each line is read once, and its result rounded once.
#include <numeric>
#include <tenon/sdk/arithmetic.hpp>

#include "plan.hpp"
#include "simulation/registers.hpp"

namespace tenon::npu {

using simulation::read;
using simulation::write;

namespace {

/// A weight or a bias of `length` elements. One that is absent is `otherwise` throughout.
std::vector<double> parameter(const View& view, int64_t length, double otherwise) {
  std::vector<double> values(length, otherwise);
  if (view.rank > 0) {
    read(view.flat(), values.data());
  }
  return values;
}

}  // namespace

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

void layer_norm(const Launch& launch) {
  const std::array views{launch.inputs[0], launch.outputs[0], launch.outputs[1], launch.outputs[2]};
  const int dim = views[0].rank - 1;
  const int64_t length = views[0].shape[dim];
  const std::vector<double> weight = parameter(launch.inputs[1], length, 1);
  const std::vector<double> bias = parameter(launch.inputs[2], length, 0);
  std::vector<double> x(length);
  sdk::for_each_line(views, dim, [&](const auto& lines) {
    read(lines[0], x.data());
    const double mean = std::accumulate(x.begin(), x.end(), 0.0) / length;
    double squares = 0;
    for (const double value : x) {
      squares += (value - mean) * (value - mean);
    }
    const double rstd = 1 / std::sqrt(squares / length + launch.attrs[TENON_LAYER_NORM_EPS].as.f);
    for (int64_t i = 0; i < length; ++i) {
      x[i] = (x[i] - mean) * rstd * weight[i] + bias[i];
    }
    write(lines[1], x.data());
    write(lines[2], &mean);
    write(lines[3], &rstd);
  });
}

void layer_norm_backward(const Launch& launch) {
  const std::array views{launch.outputs[0], launch.inputs[0], launch.inputs[1], launch.inputs[3],
                         launch.inputs[4]};
  const int dim = views[0].rank - 1;
  const int64_t length = views[0].shape[dim];
  const std::vector<double> weight = parameter(launch.inputs[2], length, 1);
  std::vector<double> grad(length);
  std::vector<double> x(length);
  std::vector<double> grad_weight(length);
  std::vector<double> grad_bias(length);
  sdk::for_each_line(views, dim, [&](const auto& lines) {
    double mean = 0;
    double rstd = 0;
    read(lines[1], grad.data());
    read(lines[2], x.data());
    read(lines[3], &mean);
    read(lines[4], &rstd);
    double shift = 0;
    double slope = 0;
    for (int64_t i = 0; i < length; ++i) {
      x[i] = (x[i] - mean) * rstd;
      grad_weight[i] += grad[i] * x[i];
      grad_bias[i] += grad[i];
      grad[i] *= weight[i];
      shift += grad[i] / length;
      slope += grad[i] * x[i] / length;
    }
    for (int64_t i = 0; i < length; ++i) {
      grad[i] = rstd * (grad[i] - shift - x[i] * slope);
    }
    write(lines[0], grad.data());
  });
  write(launch.outputs[1].flat(), grad_weight.data());
  write(launch.outputs[2].flat(), grad_bias.data());
}

}  // namespace tenon::npu
