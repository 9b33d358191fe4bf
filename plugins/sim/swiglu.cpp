#include "swiglu.hpp"

#include <cmath>

#include "simulation/registers.hpp"

namespace tenon::sim {
namespace {

using simulation::Launch;
using simulation::View;

TenonStatus halve_last_dimension(const TenonShapeCall* call) {
  TenonShape& out = *call->outputs[0];
  if (out.rank == 0 || out.sizes[out.rank - 1] % 2 != 0) {
    return call->host->fail(TENON_FAILED, "x needs a last dimension of even size");
  }
  out.sizes[out.rank - 1] /= 2;
  return TENON_OK;
}

/// The backward op can be called by itself, so its kernel cannot rely on the forward op's check.
TenonStatus check_gradient(const TenonShapeCall* call) {
  const TenonShape& x = *call->inputs[0];
  const TenonShape& gradient = *call->inputs[1];
  bool fits = x.rank > 0 && x.rank == gradient.rank;
  for (int64_t d = 0; fits && d < x.rank; ++d) {
    fits = x.sizes[d] == gradient.sizes[d] * (d == x.rank - 1 ? 2 : 1);
  }
  return fits ? TENON_OK : call->host->fail(TENON_FAILED, "grad_out lacks the shape of swiglu(x)");
}

constexpr TenonVendorOp kOps[] = {
    {TENON_VENDOR_OP(kSwiglu, "swiglu(x; beta: float = 1) -> out", TENON_DTYPES_FLOAT),
     .doc = "a * sigmoid(beta * a) * b, where a and b are the halves of x's last dimension",
     .backward = kSwigluBackward, .shape = halve_last_dimension},
    {TENON_VENDOR_OP(kSwigluBackward, "swiglu_backward(x, grad_out; beta: float) -> grad_x",
                     TENON_DTYPES_FLOAT),
     .doc = "The gradient of swiglu", .shape = check_gradient},
};

std::vector<double> load(const View& view) {
  std::vector<double> values(view.numel());
  simulation::read(view.flat(), values.data());
  return values;
}

/// Calls `body(i, a, b, gate)` for element i of the result: a and b are its positions in x.
template <class Body>
void for_each_pair(const Launch& launch, const std::vector<double>& x, Body body) {
  const int64_t half = launch.inputs[0].shape[launch.inputs[0].rank - 1] / 2;
  for (int64_t i = 0; i < std::ssize(x) / 2; ++i) {
    const int64_t a = i + i / half * half;
    body(i, a, a + half, 1 / (1 + std::exp(-launch.attrs[0].as.f * x[a])));
  }
}

}  // namespace

const TenonVendorOpTable vendor_op_table = {TENON_VENDOR_OP_TABLE(kOps)};

void swiglu(const Launch& launch) {
  const std::vector<double> x = load(launch.inputs[0]);
  std::vector<double> out(x.size() / 2);
  for_each_pair(launch, x,
                [&](int64_t i, int64_t a, int64_t b, double gate) { out[i] = x[a] * gate * x[b]; });
  simulation::write(launch.outputs[0].flat(), out.data());
}

void swiglu_backward(const Launch& launch) {
  const std::vector<double> x = load(launch.inputs[0]);
  const std::vector<double> grad_out = load(launch.inputs[1]);
  std::vector<double> grad_x(x.size());
  for_each_pair(launch, x, [&](int64_t i, int64_t a, int64_t b, double gate) {
    grad_x[a] = grad_out[i] * x[b] * gate * (1 + launch.attrs[0].as.f * x[a] * (1 - gate));
    grad_x[b] = grad_out[i] * x[a] * gate;
  });
  simulation::write(launch.outputs[0].flat(), grad_x.data());
}

}  // namespace tenon::sim
