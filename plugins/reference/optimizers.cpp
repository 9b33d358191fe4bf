// Optimizer steps. Each element's inputs are all read before any of its outputs is written.
#include "kernels.hpp"
#include "walk.hpp"

namespace tenon::reference {
namespace {

// The g of <tenon/ops.h>.
Real direction(Real param, Real grad, Real weight_decay, bool maximize) {
  const Real g = maximize ? -grad : grad;
  return weight_decay == 0 ? g : g + weight_decay * param;
}

}  // namespace

TenonStatus sgd_step(const TenonCall& call) {
  const Real lr = call.attrs[TENON_SGD_STEP_LR].as.f;
  const Real weight_decay = call.attrs[TENON_SGD_STEP_WEIGHT_DECAY].as.f;
  const bool maximize = call.attrs[TENON_SGD_STEP_MAXIMIZE].as.i != 0;
  for (Walk walk({call.outputs[0], call.inputs[0], call.inputs[1]}); !walk.done(); walk.next()) {
    const Real param = walk[1].value();
    walk[0].set(param - lr * direction(param, walk[2].value(), weight_decay, maximize));
  }
  return TENON_OK;
}

TenonStatus sgd_momentum_step(const TenonCall& call) {
  const Real lr = call.attrs[TENON_SGD_MOMENTUM_STEP_LR].as.f;
  const Real weight_decay = call.attrs[TENON_SGD_MOMENTUM_STEP_WEIGHT_DECAY].as.f;
  const bool maximize = call.attrs[TENON_SGD_MOMENTUM_STEP_MAXIMIZE].as.i != 0;
  const Real momentum = call.attrs[TENON_SGD_MOMENTUM_STEP_MOMENTUM].as.f;
  const Real dampening = call.attrs[TENON_SGD_MOMENTUM_STEP_DAMPENING].as.f;
  const bool nesterov = call.attrs[TENON_SGD_MOMENTUM_STEP_NESTEROV].as.i != 0;
  Walk out({call.outputs[0], call.outputs[1]});
  for (Walk in({call.inputs[0], call.inputs[1], call.inputs[2]}); !in.done();
       in.next(), out.next()) {
    const Real param = in[0].value();
    const Real g = direction(param, in[1].value(), weight_decay, maximize);
    const Real buffer = momentum * in[2].value() + (1 - dampening) * g;
    out[0].set(param - lr * (nesterov ? g + momentum * buffer : buffer));
    out[1].set(buffer);
  }
  return TENON_OK;
}

// Serves amsgrad_step too, whose attributes are the same.
TenonStatus adam_step(const TenonCall& call) {
  const Real lr = call.attrs[TENON_ADAM_STEP_LR].as.f;
  const Real weight_decay = call.attrs[TENON_ADAM_STEP_WEIGHT_DECAY].as.f;
  const bool maximize = call.attrs[TENON_ADAM_STEP_MAXIMIZE].as.i != 0;
  const Real beta1 = call.attrs[TENON_ADAM_STEP_BETA1].as.f;
  const Real beta2 = call.attrs[TENON_ADAM_STEP_BETA2].as.f;
  const Real eps = call.attrs[TENON_ADAM_STEP_EPS].as.f;
  const Real step = call.attrs[TENON_ADAM_STEP_STEP].as.f;
  const bool decoupled = call.attrs[TENON_ADAM_STEP_DECOUPLED].as.i != 0;
  const Real m_share = 1 - std::pow(beta1, step);
  const Real v_share = 1 - std::pow(beta2, step);

  Walk in({call.inputs[0], call.inputs[1], call.inputs[2], call.inputs[3]});
  Walk out({call.outputs[0], call.outputs[1], call.outputs[2]});
  // max_v and new_max_v, if the op has them.
  Walk last({call.inputs[call.input_count - 1], call.outputs[call.output_count - 1]});
  for (; !in.done(); in.next(), out.next(), last.next()) {
    const Real param = in[0].value();
    const Real g = direction(param, in[1].value(), decoupled ? 0 : weight_decay, maximize);
    const Real m = beta1 * in[2].value() + (1 - beta1) * g;
    const Real v = beta2 * in[3].value() + (1 - beta2) * g * g;
    Real peak = v;
    if (call.op == TENON_OP_AMSGRAD_STEP) {
      peak = maximum(last[0].value(), v);
      last[1].set(peak);
    }
    const Real decayed = decoupled ? param * (1 - lr * weight_decay) : param;
    out[0].set(decayed - lr / m_share * m / (std::sqrt(peak / v_share) + eps));
    out[1].set(m);
    out[2].set(v);
  }
  return TENON_OK;
}

}  // namespace tenon::reference
