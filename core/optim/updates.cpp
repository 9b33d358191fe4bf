// SGD, Adam and AdamW: their options, their state, and the fused op for each step.
#include <tenon/autograd.hpp>
#include <tenon/functions.hpp>
#include <tenon/optim.hpp>

#include "dispatch/dispatch.hpp"
#include "optim/arguments.hpp"
#include "optim/saved_state.hpp"
#include "optim/steps.hpp"

namespace tenon::detail {
namespace {

using optim::ParamState;

void check_like(const Tensor& param, std::string_view name, const Tensor& other) {
  if (other.sizes() != param.sizes() || other.dtype() != param.dtype() ||
      other.device() != param.device()) {
    fail(
        "step: a parameter is {} {} on {}, and its {} {} {} on {}. Move a model before its "
        "optimizer's first step.",
        param.dtype(), param.sizes(), param.device().str(), name, other.dtype(), other.sizes(),
        other.device().str());
  }
}

/// Zeros for an entry that is missing. They enter the state only once the step has worked.
Tensor entry_or_zeros(const ParamState& state, const std::string& name, const Tensor& param) {
  const auto found = state.find(name);
  if (found == state.end() || !found->second.defined()) {
    return zeros_like(param);
  }
  check_like(param, name, found->second);
  return found->second;
}

void run_step(const Op& op, Inputs inputs, Attrs attrs, Outputs outputs) {
  check_like(*inputs[0], "gradient", *inputs[1]);
  dispatch({op, inputs, attrs, outputs});
}

}  // namespace

template <bool kDecoupled>
void step_parameter(Tensor param, const Tensor& grad, ParamState& state,
                    const BasicAdamOptions<kDecoupled>& options) {
  if (const size_t present =
          state.count("step") + state.count("exp_avg") + state.count("exp_avg_sq");
      present != 0 && present != 3) {
    fail("step: a parameter's state has only some of step, exp_avg and exp_avg_sq");
  }
  Tensor m = entry_or_zeros(state, "exp_avg", param);
  Tensor v = entry_or_zeros(state, "exp_avg_sq", param);
  const auto counted = state.find("step");
  Tensor steps = counted != state.end() && counted->second.defined()
                     ? counted->second
                     : zeros({}, dtype(kFloat32).device(host_device()));
  const double step = steps.item<double>() + 1;
  const auto [beta1, beta2] = options.betas();
  const std::array<Attr, 8> attrs = {
      options.lr(), options.weight_decay(), options.maximize(), beta1, beta2, options.eps(), step,
      kDecoupled};
  if (options.amsgrad()) {
    Tensor peak = entry_or_zeros(state, "max_exp_avg_sq", param);
    run_step(amsgrad_step_op, {param, grad, m, v, peak}, attrs, {&param, &m, &v, &peak});
    state["max_exp_avg_sq"] = std::move(peak);
  } else {
    run_step(adam_step_op, {param, grad, m, v}, attrs, {&param, &m, &v});
  }
  steps.fill_(step);
  state["step"] = std::move(steps);
  state["exp_avg"] = std::move(m);
  state["exp_avg_sq"] = std::move(v);
}

template void step_parameter(Tensor, const Tensor&, ParamState&, const optim::AdamOptions&);
template void step_parameter(Tensor, const Tensor&, ParamState&, const optim::AdamWOptions&);

void step_parameter(const Tensor& param, const Tensor& grad, ParamState& state,
                    const optim::SGDOptions& options) {
  Tensor written = param;
  if (options.momentum() == 0) {
    run_step(sgd_step_op, {param, grad}, {options.lr(), options.weight_decay(), options.maximize()},
             {&written});
    return;
  }
  // The buffer starts as the first gradient, which is not dampened.
  const auto found = state.find("momentum_buffer");
  const double dampening =
      found != state.end() && found->second.defined() ? options.dampening() : 0;
  Tensor buffer = entry_or_zeros(state, "momentum_buffer", param);
  run_step(sgd_momentum_step_op, {param, grad, buffer},
           {options.lr(), options.weight_decay(), options.maximize(), options.momentum(), dampening,
            options.nesterov()},
           {&written, &buffer});
  state["momentum_buffer"] = std::move(buffer);
}

Tensor restored_state(const Tensor& param, const std::string& name, const Tensor& saved) {
  const NoGradGuard no_grad;
  if (name == "step" && saved.numel() == 1) {
    expect_not_negative("load_state_dict", name, saved.item<double>());
    return full({}, saved.item(), dtype(kFloat32).device(host_device()));
  }
  if (name == "step" || saved.sizes() != param.sizes()) {
    fail<ValueError>("load_state_dict: the {} of a parameter of shape {} has the shape {}", name,
                     param.sizes(), saved.sizes());
  }
  return empty_like(param).copy_(saved);
}

template <bool kDecoupled>
std::unique_ptr<optim::OptimizerOptions> BasicAdamOptions<kDecoupled>::clone() const {
  return std::make_unique<BasicAdamOptions>(*this);
}

template <bool kDecoupled>
void BasicAdamOptions<kDecoupled>::check() const {
  const std::string_view owner = kDecoupled ? "AdamW" : "Adam";
  expect_not_negative(owner, "lr", lr_);
  expect_not_negative(owner, "eps", eps_);
  expect_not_negative(owner, "weight_decay", weight_decay_);
  for (const double beta : {std::get<0>(betas_), std::get<1>(betas_)}) {
    expect(beta >= 0 && beta < 1, owner, "a beta", beta, "0 up to, but not including, 1");
  }
}

template <bool kDecoupled>
std::map<std::string, double*> BasicAdamOptions<kDecoupled>::fields() {
  return {{"lr", &lr_},
          {"betas.0", &std::get<0>(betas_)},
          {"betas.1", &std::get<1>(betas_)},
          {"eps", &eps_},
          {"weight_decay", &weight_decay_},
          {"amsgrad", &amsgrad_},
          {"maximize", &maximize_}};
}

template class BasicAdamOptions<false>;
template class BasicAdamOptions<true>;

}  // namespace tenon::detail

namespace tenon::optim {

using namespace detail;

std::unique_ptr<OptimizerOptions> SGDOptions::clone() const {
  return std::make_unique<SGDOptions>(*this);
}

void SGDOptions::check() const {
  expect_not_negative("SGD", "lr", lr_);
  expect_not_negative("SGD", "momentum", momentum_);
  expect_not_negative("SGD", "weight_decay", weight_decay_);
  if (nesterov()) {
    expect(momentum_ > 0, "SGD", "momentum", momentum_, "more than 0 with nesterov");
    expect(dampening_ == 0, "SGD", "dampening", dampening_, "0 with nesterov");
  }
}

std::map<std::string, double*> SGDOptions::fields() {
  return {{"lr", &lr_},
          {"momentum", &momentum_},
          {"dampening", &dampening_},
          {"weight_decay", &weight_decay_},
          {"nesterov", &nesterov_},
          {"maximize", &maximize_}};
}

}  // namespace tenon::optim
