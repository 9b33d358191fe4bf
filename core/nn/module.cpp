#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tenon/autograd.hpp>
#include <tenon/functions.hpp>
#include <tenon/nn/module.hpp>

#include "runtime/fail.hpp"

namespace tenon::nn {

using detail::fail;

/// Keyed by the order of registration.
struct Module::Hooks {
  std::map<uint64_t, std::shared_ptr<PreHook>> before;
  std::map<uint64_t, std::shared_ptr<Hook>> after;
  uint64_t next_key = 0;
};

namespace {

std::vector<Tensor> tensors_of(const Named<Tensor>& named) {
  std::vector<Tensor> tensors;
  tensors.reserve(named.size());
  for (const auto& [name, tensor] : named) {
    tensors.push_back(tensor);
  }
  return tensors;
}

std::vector<Tensor> read(std::span<Tensor* const> places) {
  std::vector<Tensor> tensors(places.size());
  std::ranges::transform(places, tensors.begin(), [](const Tensor* place) { return *place; });
  return tensors;
}

void write(std::span<Tensor* const> places, const std::vector<Tensor>& tensors) {
  for (size_t i = 0; i < places.size(); ++i) {
    *places[i] = tensors[i];
  }
}

}  // namespace

void Module::check_name(const std::string& name) const {
  if (name.empty() || name.find('.') != std::string::npos) {
    fail<ValueError>(
        "a module's member cannot have the name \"{}\": it needs one "
        "without a dot",
        name);
  }
  const auto has_name = [&](const auto& member) { return member.first == name; };
  if (std::ranges::any_of(parameters_, has_name) || std::ranges::any_of(buffers_, has_name) ||
      std::ranges::any_of(children_, has_name)) {
    fail<ValueError>("this module already has a member named \"{}\"", name);
  }
}

Tensor Module::register_parameter(std::string name, Tensor tensor, bool requires_grad) {
  check_name(name);
  if (tensor.defined()) {
    if (!tensor.is_leaf()) {
      fail<ValueError>("the parameter \"{}\" is no leaf. Use its detach().", name);
    }
    parameters_.emplace_back(std::move(name), tensor.requires_grad_(requires_grad));
  }
  return tensor;
}

Tensor Module::register_buffer(std::string name, Tensor tensor) {
  check_name(name);
  if (tensor.defined()) {
    buffers_.emplace_back(std::move(name), tensor);
  }
  return tensor;
}

void Module::add_child(std::string name, std::shared_ptr<Module> module) {
  check_name(name);
  if (!module) {
    fail<ValueError>("the module \"{}\" is null", name);
  }
  module->apply([&](const Module& part) {
    if (&part == this) {
      fail<ValueError>("as \"{}\", a module would contain itself", name);
    }
  });
  children_.emplace_back(std::move(name), std::move(module));
}

void Module::gather(Named<Tensor> Module::* kind, const std::string& prefix, bool recurse,
                    Named<Tensor>& found) const {
  for (const auto& [name, tensor] : this->*kind) {
    found.emplace_back(prefix + name, tensor);
  }
  if (recurse) {
    for (const auto& [name, child] : children_) {
      child->gather(kind, prefix + name + ".", true, found);
    }
  }
}

Named<Tensor> Module::distinct(Named<Tensor> Module::* kind, bool recurse) const {
  Named<Tensor> all;
  gather(kind, "", recurse, all);
  Named<Tensor> firsts;
  std::set<const void*> seen;
  for (const auto& member : all) {
    if (seen.insert(&member.second.header()).second) {
      firsts.push_back(member);
    }
  }
  return firsts;
}

Named<Tensor> Module::state() const {
  Named<Tensor> all;
  gather(&Module::parameters_, "", true, all);
  gather(&Module::buffers_, "", true, all);
  return all;
}

Named<Tensor> Module::named_parameters(bool recurse) const {
  return distinct(&Module::parameters_, recurse);
}

Named<Tensor> Module::named_buffers(bool recurse) const {
  return distinct(&Module::buffers_, recurse);
}

std::vector<Tensor> Module::parameters(bool recurse) const {
  return tensors_of(named_parameters(recurse));
}

std::vector<Tensor> Module::buffers(bool recurse) const {
  return tensors_of(named_buffers(recurse));
}

void Module::apply(const std::function<void(Module&)>& function) {
  for (const auto& [name, child] : children_) {
    child->apply(function);
  }
  function(*this);
}

void Module::train(bool on) {
  training_ = on;
  for (const auto& [name, child] : children_) {
    child->train(on);
  }
}

void Module::zero_grad(bool set_to_none) {
  for (const Tensor& parameter : parameters()) {
    parameter.set_grad_sample({});
    if (const Tensor grad = parameter.grad(); grad.defined()) {
      parameter.set_grad(set_to_none ? Tensor() : grad.detach().zero_());
    }
  }
}

void Module::convert(std::optional<Device> device, std::optional<DType> dtype) {
  if (dtype && !is_floating_point(*dtype)) {
    fail<TypeError>("Module::to: a module needs a floating-point dtype, not {}", *dtype);
  }
  for (const auto& [name, tensor] : state()) {
    const Device place = device.value_or(tensor.device());
    const DType type = tensor.is_floating_point() ? dtype.value_or(tensor.dtype()) : tensor.dtype();
    if (place == tensor.device() && type == tensor.dtype()) {
      continue;
    }
    Tensor grad = tensor.grad();
    if (grad.defined()) {
      grad = grad.detach().to(place, type);
    }
    const Tensor converted = tensor.detach().to(place, type);
    // A sparse gradient is coalesced, and needs the indices of its tensor.
    tensor.set_data(grad.defined() && converted.is_sparse() ? converted.coalesce() : converted);
    tensor.set_grad(grad);
  }
}

StateDict Module::state_dict() const {
  StateDict result;
  for (const auto& [name, tensor] : state()) {
    result[name] = tensor.detach();
  }
  return result;
}

IncompatibleKeys Module::load_state_dict(const StateDict& state, bool strict) {
  const StateDict own = state_dict();
  IncompatibleKeys keys;
  std::vector<std::string> faults;
  for (const auto& [name, tensor] : own) {
    const auto given = state.find(name);
    if (given == state.end()) {
      keys.missing_keys.push_back(name);
    } else if (!given->second.defined()) {
      faults.push_back(fmt::format("{} is no tensor", name));
    } else if (given->second.sizes() != tensor.sizes()) {
      faults.push_back(fmt::format("{} has the shape {}, and the module needs {}", name,
                                   to_string(given->second.sizes()), to_string(tensor.sizes())));
    } else if (given->second.layout() != tensor.layout()) {
      faults.push_back(fmt::format("{} has another layout than the module needs", name));
    }
  }
  for (const auto& [name, tensor] : state) {
    if (!own.contains(name)) {
      keys.unexpected_keys.push_back(name);
    }
  }
  if (strict && !keys.missing_keys.empty()) {
    faults.push_back(fmt::format("missing: {}", fmt::join(keys.missing_keys, ", ")));
  }
  if (strict && !keys.unexpected_keys.empty()) {
    faults.push_back(fmt::format("unexpected: {}", fmt::join(keys.unexpected_keys, ", ")));
  }
  if (!faults.empty()) {
    throw Error(
        fmt::format("load_state_dict: nothing was loaded.\n  {}", fmt::join(faults, "\n  ")));
  }
  const NoGradGuard no_grad;
  // A sparse tensor would not see new indices through its detach().
  for (const auto& [name, tensor] : this->state()) {
    if (const auto given = state.find(name); given != state.end()) {
      tensor.copy_(given->second);
    }
  }
  return keys;
}

Module::Hooks& Module::hooks() {
  if (!hooks_) {
    hooks_ = std::make_shared<Hooks>();
  }
  return *hooks_;
}

HookHandle Module::register_forward_pre_hook(PreHook hook) {
  const uint64_t key = hooks().next_key++;
  hooks_->before[key] = std::make_shared<PreHook>(std::move(hook));
  return {[owner = std::weak_ptr(hooks_), key] {
    if (const auto alive = owner.lock()) {
      alive->before.erase(key);
    }
  }};
}

HookHandle Module::register_forward_hook(Hook hook) {
  const uint64_t key = hooks().next_key++;
  hooks_->after[key] = std::make_shared<Hook>(std::move(hook));
  return {[owner = std::weak_ptr(hooks_), key] {
    if (const auto alive = owner.lock()) {
      alive->after.erase(key);
    }
  }};
}

// Both run over a copy, as a hook may remove itself.
void Module::run_pre_hooks(std::span<Tensor* const> inputs) {
  std::vector<Tensor> tensors = read(inputs);
  for (const auto& [key, hook] : std::map(hooks_->before)) {
    (*hook)(*this, tensors);
  }
  write(inputs, tensors);
}

void Module::run_hooks(std::span<Tensor* const> inputs, std::span<Tensor* const> outputs) {
  const std::vector<Tensor> arguments = read(inputs);
  std::vector<Tensor> results = read(outputs);
  for (const auto& [key, hook] : std::map(hooks_->after)) {
    (*hook)(*this, arguments, results);
  }
  write(outputs, results);
}

Tensor SequentialImpl::forward(Tensor input) {
  for (const auto& step : steps_) {
    input = step(input);
  }
  return input;
}

}  // namespace tenon::nn
