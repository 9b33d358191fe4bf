#include "optim/steps.hpp"

#include <cmath>

#include "ops/define.hpp"

namespace tenon::detail {
namespace {

/// `own` with what these four ops share.
OpDefinition optimizer_step(OpDefinition own) {
  own.family = Family::elementwise;
  own.dtypes = dtypes::floating;
  own.accuracy = Accuracy::normwise;
  own.recorded = false;
  return own;
}

double real(const Call& call, size_t attr) { return call.attrs[attr].scalar().to<double>(); }

/// The g of the ops' contracts. Every one has `maximize` as its attribute 2.
Tensor direction(const Call& call, double weight_decay) {
  const Tensor g = call.integer(TENON_SGD_STEP_MAXIMIZE) != 0 ? -call.in(1) : call.in(1);
  return weight_decay == 0 ? g : (call.in(0) * weight_decay).add_(g);
}

Results sgd(const Call& call) {
  const Tensor g = direction(call, real(call, TENON_SGD_STEP_WEIGHT_DECAY));
  return (g * -real(call, TENON_SGD_STEP_LR)).add_(call.in(0));
}

Results sgd_with_momentum(const Call& call) {
  const double momentum = real(call, TENON_SGD_MOMENTUM_STEP_MOMENTUM);
  const Tensor g = direction(call, real(call, TENON_SGD_MOMENTUM_STEP_WEIGHT_DECAY));
  const Tensor buffer =
      (call.in(2) * momentum).add_(g * (1 - real(call, TENON_SGD_MOMENTUM_STEP_DAMPENING)));
  const bool nesterov = call.integer(TENON_SGD_MOMENTUM_STEP_NESTEROV) != 0;
  const Tensor update = nesterov ? (buffer * momentum).add_(g) : buffer;
  return {(update * -real(call, TENON_SGD_MOMENTUM_STEP_LR)).add_(call.in(0)), buffer};
}

Results adam(const Call& call) {
  const double lr = real(call, TENON_ADAM_STEP_LR);
  const double weight_decay = real(call, TENON_ADAM_STEP_WEIGHT_DECAY);
  const double beta1 = real(call, TENON_ADAM_STEP_BETA1);
  const double beta2 = real(call, TENON_ADAM_STEP_BETA2);
  const double step = real(call, TENON_ADAM_STEP_STEP);
  const bool decoupled = call.integer(TENON_ADAM_STEP_DECOUPLED) != 0;

  const Tensor g = direction(call, decoupled ? 0 : weight_decay);
  const Tensor m = (call.in(2) * beta1).add_(g * (1 - beta1));
  const Tensor v = (g * (1 - beta2)).mul_(g).add_(call.in(3) * beta2);
  const Tensor peak = call.op.id == TENON_OP_AMSGRAD_STEP ? maximum(call.in(4), v) : v;
  const Tensor spread =
      sqrt(peak).div_(std::sqrt(1 - std::pow(beta2, step))).add_(real(call, TENON_ADAM_STEP_EPS));
  const Tensor change = (m / spread).mul_(-lr / (1 - std::pow(beta1, step)));
  return {change.add_(decoupled ? call.in(0) * (1 - lr * weight_decay) : call.in(0)), m, v, peak};
}

}  // namespace

const Op sgd_step_op(optimizer_step({
    .signature =
        "sgd_step(param, grad; lr: float, weight_decay: float, maximize: bool) -> new_param",
    .id = 79,
    .doc = "param - lr * g, where g is grad, negated if `maximize`, plus weight_decay * param "
           "unless weight_decay is 0.",
    .decompose = sgd,
    .samples = "* * lr=0.1 weight_decay=0 maximize=false\n"
               "* * lr=0.5 weight_decay=0.25 maximize=true",
}));

const Op sgd_momentum_step_op(optimizer_step({
    .signature =
        "sgd_momentum_step(param, grad, buffer; lr: float, weight_decay: float, maximize: "
        "bool, momentum: float, dampening: float, nesterov: bool) -> new_param, new_buffer",
    .id = 80,
    .doc = "With g as in sgd_step: new_buffer = momentum * buffer + (1 - dampening) * g, and "
           "new_param = param - lr * (nesterov ? g + momentum * new_buffer : new_buffer).",
    .decompose = sgd_with_momentum,
    .samples =
        "* * * lr=0.1 weight_decay=0 maximize=false momentum=0.9 dampening=0.25 nesterov=false\n"
        "* * * lr=0.5 weight_decay=0.25 maximize=true momentum=0.5 dampening=0 nesterov=true",
}));

const Op adam_step_op(optimizer_step({
    .signature = "adam_step(param, grad, m, v; lr: float, weight_decay: float, maximize: bool, "
                 "beta1: float, beta2: float, eps: float, step: float, decoupled: bool) -> "
                 "new_param, new_m, new_v",
    .id = 81,
    .doc = "With g as in sgd_step: new_m = beta1 * m + (1 - beta1) * g, new_v = beta2 * v + (1 - "
           "beta2) * g * g, and new_param = param - lr / (1 - pow(beta1, step)) * new_m / "
           "(sqrt(new_v / (1 - pow(beta2, step))) + eps). If `decoupled` (AdamW), g has no weight "
           "decay, and param is multiplied by 1 - lr * weight_decay first. `step` counts from 1. "
           "Work the coefficients out in double: 1 - beta2 loses most of its digits in float32.",
    .decompose = adam,
    .samples = "* * * *:positive lr=0.1 weight_decay=0 maximize=false beta1=0.9 beta2=0.999 "
               "eps=1e-8 step=1 decoupled=false\n"
               "* * * *:positive lr=0.5 weight_decay=0.25 maximize=true beta1=0.5 beta2=0.75 "
               "eps=0.125 step=3 decoupled=false\n"
               "* * * *:positive lr=0.5 weight_decay=0.25 maximize=false beta1=0.9 beta2=0.99 "
               "eps=0.001 step=40 decoupled=true",
}));

const Op amsgrad_step_op(optimizer_step({
    .signature = "amsgrad_step(param, grad, m, v, max_v; lr: float, weight_decay: float, maximize: "
                 "bool, beta1: float, beta2: float, eps: float, step: float, decoupled: bool) -> "
                 "new_param, new_m, new_v, new_max_v",
    .id = 82,
    .doc = "As adam_step, with new_max_v = maximum(max_v, new_v) in place of new_v in the formula "
           "of new_param.",
    .decompose = adam,
    .samples = "* * * *:positive *:positive lr=0.5 weight_decay=0.25 maximize=true beta1=0.5 "
               "beta2=0.75 eps=0.125 step=3 decoupled=false\n"
               "* * * *:positive *:positive lr=0.1 weight_decay=0.25 maximize=false beta1=0.9 "
               "beta2=0.999 eps=1e-8 step=40 decoupled=true",
}));

}  // namespace tenon::detail
