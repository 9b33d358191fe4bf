// What all optimizers share: groups, the loop over parameters, and saved state.
#include <charconv>
#include <tenon/autograd.hpp>
#include <tenon/optim.hpp>
#include <typeinfo>
#include <unordered_set>

#include "optim/arguments.hpp"
#include "optim/saved_state.hpp"
#include "tensor/recorder.hpp"

namespace tenon::optim {

using namespace detail;

namespace {

std::string group_key(size_t group, std::string_view name) {
  return fmt::format("param_groups.{}.{}", group, name);
}

/// The parameter and the entry that `state.3.exp_avg` names.
std::pair<size_t, std::string> parse_state_key(std::string_view key, size_t parameters) {
  constexpr std::string_view kPrefix = "state.";
  if (key.starts_with(kPrefix)) {
    const char* const last = key.data() + key.size();
    size_t index = 0;
    const auto [end, error] = std::from_chars(key.data() + kPrefix.size(), last, index);
    if (error == std::errc() && end != last && *end == '.' && index < parameters) {
      return {index, std::string(end + 1, last)};
    }
  }
  fail<ValueError>("load_state_dict: {} is not the state of one of the {} parameters", key,
                   parameters);
}

}  // namespace

Optimizer::Optimizer(std::vector<OptimizerParamGroup> groups,
                     std::unique_ptr<OptimizerOptions> defaults)
    : defaults_(std::move(defaults)) {
  defaults_->check();
  for (OptimizerParamGroup& group : groups) {
    add_param_group(std::move(group));
  }
  if (states_.empty()) {
    fail<ValueError>("optimizer: there are no parameters");
  }
}

void Optimizer::add_param_group(OptimizerParamGroup group) {
  if (!group.has_options()) {
    group.options_ = defaults_->clone();
  }
  const OptimizerOptions& options = group.options();
  if (typeid(options) != typeid(defaults())) {
    fail<ValueError>("add_param_group: the options are those of another optimizer");
  }
  options.check();
  std::unordered_set<const void*> known;
  for (const Tensor& param : parameters()) {
    known.insert(&param.header());
  }
  for (size_t i = 0; i < group.params().size(); ++i) {
    if (!group.params()[i].is_leaf()) {
      fail<ValueError>("add_param_group: parameter {} is not a leaf", i);
    }
    if (!known.insert(&group.params()[i].header()).second) {
      fail<ValueError>("add_param_group: parameter {} is in the optimizer already", i);
    }
  }
  states_.resize(known.size());
  groups_.push_back(std::move(group));
}

std::vector<Tensor> Optimizer::parameters() const {
  std::vector<Tensor> all;
  for (const OptimizerParamGroup& group : groups_) {
    all.insert(all.end(), group.params().begin(), group.params().end());
  }
  return all;
}

Tensor Optimizer::step(const LossClosure& closure) {
  spoil_recording("it calls an optimizer's step(), whose options and state no guard sees");
  Tensor loss;
  if (closure) {
    const AutoGradMode recording(true);
    loss = closure();
  }
  const NoGradGuard no_grad;
  auto state = states_.begin();
  for (const OptimizerParamGroup& group : groups_) {
    for (const Tensor& param : group.params()) {
      if (const Tensor grad = param.grad(); grad.defined()) {
        update_one(param, grad, *state, group.options());
      }
      ++state;
    }
  }
  return loss;
}

void Optimizer::zero_grad(bool set_to_none) {
  for (const Tensor& param : parameters()) {
    param.set_grad_sample({});
    if (set_to_none) {
      param.set_grad({});
    } else if (const Tensor grad = param.grad(); grad.defined()) {
      param.set_grad((grad.requires_grad() ? grad.detach() : grad).zero_());
    }
  }
}

FlatState Optimizer::state_dict() const {
  FlatState flat;
  for (size_t i = 0; i < states_.size(); ++i) {
    for (const auto& [name, tensor] : states_[i]) {
      flat.tensors[fmt::format("state.{}.{}", i, name)] = tensor;
    }
  }
  for (size_t g = 0; g < groups_.size(); ++g) {
    for (const auto& [name, value] : groups_[g].options_->fields()) {
      flat.numbers[group_key(g, name)] = *value;
    }
    flat.numbers[group_key(g, "size")] = static_cast<double>(groups_[g].params().size());
    if (groups_[g].initial_lr) {
      flat.numbers[group_key(g, "initial_lr")] = *groups_[g].initial_lr;
    }
  }
  return flat;
}

void Optimizer::load_state_dict(const FlatState& saved) {
  if (saved.numbers.contains(group_key(groups_.size(), "size"))) {
    fail<ValueError>("load_state_dict: the state has more groups than the optimizer's {}",
                     groups_.size());
  }
  std::vector<OptimizerParamGroup> groups(groups_);
  for (size_t g = 0; g < groups.size(); ++g) {
    const int64_t size = saved_count(saved, group_key(g, "size"));
    if (size != std::ssize(groups[g].params())) {
      fail<ValueError>("load_state_dict: group {} has {} parameters, and was saved with {}", g,
                       groups[g].params().size(), size);
    }
    for (const auto& [name, value] : groups[g].options().fields()) {
      *value = saved_number(saved, group_key(g, name));
    }
    groups[g].options().check();
    if (const std::string key = group_key(g, "initial_lr"); saved.numbers.contains(key)) {
      groups[g].initial_lr = saved_number(saved, key);
    }
  }
  const std::vector<Tensor> params = parameters();
  std::vector<ParamState> states(params.size());
  for (const auto& [key, tensor] : saved.tensors) {
    const auto [index, name] = parse_state_key(key, params.size());
    states[index][name] = restored_state(params[index], name, tensor);
  }
  std::ranges::move(groups, groups_.begin());
  std::ranges::move(states, states_.begin());
}

}  // namespace tenon::optim
