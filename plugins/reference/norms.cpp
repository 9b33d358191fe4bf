// Layer, RMS and batch norm, and their gradients.
#include "kernels.hpp"
#include "row_major.hpp"

namespace tenon::reference {
namespace {

// Says, for each element of x in row-major order, which statistics and which weight it uses.
class Groups {
 public:
  Groups(const TenonCall& call, const TenonTensor& x)
      : elements(tenon_numel(&x)),
        by_channel_(call.op == TENON_OP_BATCH_NORM || call.op == TENON_OP_BATCH_NORM_BACKWARD ||
                    call.op == TENON_OP_BATCH_NORM_INFERENCE) {
    weights = x.dl.shape[by_channel_ ? 1 : x.dl.ndim - 1];
    count = by_channel_ ? weights : elements / weights;
    size = elements / count;
    plane_ = by_channel_ ? size / x.dl.shape[0] : 1;
  }

  int64_t weight_of(int64_t i) const { return i / plane_ % weights; }
  int64_t of(int64_t i) const { return by_channel_ ? weight_of(i) : i / weights; }

  // The average of term(i) in each group.
  std::vector<Real> averages(auto term) const {
    std::vector<Real> sums(count);
    for (int64_t i = 0; i < elements; ++i) {
      sums[of(i)] += term(i);
    }
    for (Real& sum : sums) {
      sum /= size;
    }
    return sums;
  }

  int64_t elements;
  int64_t weights;
  int64_t count;
  int64_t size;

 private:
  bool by_channel_;
  int64_t plane_;
};

std::vector<Real> read_reals(const TenonTensor* tensor) {
  const std::vector<double> values = read_floats(tensor);
  return {values.begin(), values.end()};
}

// Every norm that takes an eps has it as its only attribute.
std::vector<Real> rstd_of(const TenonCall& call, std::vector<Real> variances) {
  for (Real& value : variances) {
    value = 1 / std::sqrt(value + call.attrs[TENON_LAYER_NORM_EPS].as.f);
  }
  return variances;
}

void write_normalized(const TenonCall& call, const Groups& groups, const std::vector<double>& x,
                      const std::vector<Real>& mean, const std::vector<Real>& rstd) {
  const std::vector<double> weight = read_floats(call.inputs[1]);
  const std::vector<double> bias = read_floats(call.input_count > 2 ? call.inputs[2] : nullptr);
  std::vector<Real> out(x.size());
  for (int64_t i = 0; i < groups.elements; ++i) {
    out[i] = (x[i] - mean[groups.of(i)]) * rstd[groups.of(i)];
    out[i] *= weight.empty() ? 1 : weight[groups.weight_of(i)];
    out[i] += bias.empty() ? 0 : bias[groups.weight_of(i)];
  }
  write(call.outputs[0], out);
}

}  // namespace

TenonStatus norm(const TenonCall& call) {
  const Groups groups(call, *call.inputs[0]);
  const bool centres = call.op != TENON_OP_RMS_NORM;
  const std::vector<double> x = read_floats(call.inputs[0]);
  const std::vector<Real> mean = groups.averages([&](int64_t i) { return centres ? x[i] : 0; });
  const std::vector<Real> variance = groups.averages([&](int64_t i) {
    const Real deviation = x[i] - mean[groups.of(i)];
    return deviation * deviation;
  });
  const std::vector<Real> rstd = rstd_of(call, variance);
  write_normalized(call, groups, x, mean, rstd);
  if (centres) {
    write(call.outputs[1], mean);
  }
  write(call.outputs[call.output_count - 1], call.op == TENON_OP_BATCH_NORM ? variance : rstd);
  return TENON_OK;
}

TenonStatus batch_norm_inference(const TenonCall& call) {
  write_normalized(call, Groups(call, *call.inputs[0]), read_floats(call.inputs[0]),
                   read_reals(call.inputs[3]), rstd_of(call, read_reals(call.inputs[4])));
  return TENON_OK;
}

TenonStatus norm_backward(const TenonCall& call) {
  const Groups groups(call, *call.inputs[1]);
  const bool centres = call.op != TENON_OP_RMS_NORM_BACKWARD;
  const std::vector<double> grad = read_floats(call.inputs[0]);
  const std::vector<double> x = read_floats(call.inputs[1]);
  const std::vector<double> weight = read_floats(call.inputs[2]);
  const std::vector<Real> mean =
      centres ? read_reals(call.inputs[3]) : std::vector<Real>(groups.count);
  const std::vector<Real> last = read_reals(call.inputs[call.input_count - 1]);
  const std::vector<Real> rstd =
      call.op == TENON_OP_BATCH_NORM_BACKWARD ? rstd_of(call, last) : last;

  const auto h = [&](int64_t i) { return (x[i] - mean[groups.of(i)]) * rstd[groups.of(i)]; };
  const auto g = [&](int64_t i) {
    return Real{grad[i]} * (weight.empty() ? 1 : weight[groups.weight_of(i)]);
  };
  const std::vector<Real> shift = groups.averages([&](int64_t i) { return centres ? g(i) : 0; });
  const std::vector<Real> tilt = groups.averages([&](int64_t i) { return g(i) * h(i); });
  std::vector<Real> grad_x(x.size());
  std::vector<Real> grad_weight(groups.weights);
  std::vector<Real> grad_bias(groups.weights);
  for (int64_t i = 0; i < groups.elements; ++i) {
    const int64_t group = groups.of(i);
    grad_x[i] = rstd[group] * (g(i) - shift[group] - h(i) * tilt[group]);
    grad_weight[groups.weight_of(i)] += grad[i] * h(i);
    grad_bias[groups.weight_of(i)] += grad[i];
  }
  write(call.outputs[0], grad_x);
  write(call.outputs[1], grad_weight);
  if (centres) {
    write(call.outputs[2], grad_bias);
  }
  return TENON_OK;
}

}  // namespace tenon::reference
