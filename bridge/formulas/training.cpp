// GradScaler's ops, and the steps of optimizers with `fused=True`.
#include "formulas/formulas.hpp"
#include "optim/steps.hpp"

namespace tenon::bridge {
namespace {

/// Unscales the gradients, unless the step is to be skipped. With a scaler it waits for the device.
bool should_step(TensorList grads, T grad_scale, T found_inf) {
  if (found_inf.defined() && found_inf.item<double>() != 0) {
    return false;
  }
  for (size_t i = 0; i < grads.size() && grad_scale.defined(); ++i) {
    grads[i].div_(grad_scale.reshape({}));
  }
  return true;
}

/// Operand i of each of `lists` goes in, and all but the gradient, the second, are written.
void step(const Op& op, size_t i, std::initializer_list<TensorList> lists, Attrs attrs) {
  std::vector<Tensor> operands;
  for (const TensorList list : lists) {
    if (i >= list.size()) {
      fail("{}: the lists of tensors differ in length", op.name);
    }
    operands.push_back(list[i]);
  }
  const std::vector<TensorRef> inputs(operands.begin(), operands.end());
  std::vector<Tensor*> outputs = {operands.data()};
  for (size_t state = 2; state < operands.size(); ++state) {
    outputs.push_back(&operands[state]);
  }
  dispatch({op, inputs, attrs, outputs});
}

}  // namespace

void unscale(TensorList grads, T found_inf, T inverse_scale) {
  for (T grad : grads) {
    found_inf.masked_fill_(logical_not(all(isfinite(grad))), 1);
    grad.mul_(inverse_scale.reshape({}));
  }
}

void update_scale(T scale, T good_steps, T found_inf, double growth, double backoff,
                  int64_t interval) {
  const Tensor overflowed = ne(found_inf.reshape({}), 0);
  const Tensor is_due = eq(good_steps + 1, interval);
  const Tensor grown = scale * growth;
  scale.copy_(where(overflowed, scale * backoff, where(is_due & isfinite(grown), grown, scale)));
  good_steps.copy_(where(overflowed | is_due, 0, good_steps + 1));
}

template <bool kDecoupled>
void adam_steps(TensorList params, TensorList grads, TensorList m, TensorList v, TensorList max_v,
                TensorList steps, double lr, double beta1, double beta2, double weight_decay,
                double eps, bool amsgrad, bool maximize, T grad_scale, T found_inf) {
  if (params.empty() || !should_step(grads, grad_scale, found_inf)) {
    return;
  }
  // The ops take the step's number as an attribute.
  const std::vector<float> counts = stack(steps).to_vector<float>();
  for (size_t i = 0; i < params.size(); ++i) {
    const std::array<Attr, 8> attrs = {lr,  weight_decay,         maximize,  beta1, beta2,
                                       eps, double{counts.at(i)}, kDecoupled};
    if (amsgrad) {
      step(amsgrad_step_op, i, {params, grads, m, v, max_v}, attrs);
    } else {
      step(adam_step_op, i, {params, grads, m, v}, attrs);
    }
  }
}
template void adam_steps<false>(TensorList, TensorList, TensorList, TensorList, TensorList,
                                TensorList, double, double, double, double, double, bool, bool, T,
                                T);
template void adam_steps<true>(TensorList, TensorList, TensorList, TensorList, TensorList,
                               TensorList, double, double, double, double, double, bool, bool, T,
                               T);

void sgd_steps(TensorList params, TensorList grads, TensorList buffers, double weight_decay,
               double momentum, double lr, double dampening, bool nesterov, bool maximize,
               bool is_first_step, T grad_scale, T found_inf) {
  // The buffers start as the first gradient, which is not dampened. Until then they hold anything.
  for (size_t i = 0; i < buffers.size() && is_first_step; ++i) {
    buffers[i].zero_();
  }
  if (!should_step(grads, grad_scale, found_inf)) {
    return;
  }
  for (size_t i = 0; i < params.size(); ++i) {
    if (momentum == 0) {
      step(sgd_step_op, i, {params, grads}, {lr, weight_decay, maximize});
    } else {
      step(sgd_momentum_step_op, i, {params, grads, buffers},
           {lr, weight_decay, maximize, momentum, is_first_step ? 0 : dampening, nesterov});
    }
  }
}

}  // namespace tenon::bridge
