#include <tenon/functional_call.hpp>

#include "autograd/checkpoint.hpp"
#include "ops/define.hpp"

namespace tenon::detail {
namespace {

void gather(const nn::Module& module, const std::string& prefix, nn::StateDict& found) {
  for (const auto& named : {module.named_parameters(false), module.named_buffers(false)}) {
    for (const auto& [name, tensor] : named) {
      found.emplace(prefix + name, tensor);
    }
  }
  for (const auto& [name, child] : module.named_children()) {
    gather(*child, prefix + name + '.', found);
  }
}

}  // namespace

Substitution::Substitution(const nn::Module& module, const nn::StateDict& tensors) {
  nn::StateDict own;
  gather(module, "", own);
  std::map<const TensorImpl*, const nn::StateDict::value_type*> chosen;
  for (const auto& entry : tensors) {
    const auto& [name, tensor] = entry;
    if (!own.contains(name) || !tensor.defined()) {
      fail<ValueError>("functional_call: {} is {}", name,
                       tensor.defined() ? "no parameter or buffer of the module" : "undefined");
    }
    const auto* earlier = chosen.emplace(&impl(own[name]), &entry).first->second;
    if (!earlier->second.is_same(tensor)) {
      fail<ValueError>("functional_call: {} and {} are tied, and were given different tensors",
                       earlier->first, name);
    }
  }
  for (const auto& [place, entry] : chosen) {
    const auto& [name, tensor] = *entry;
    // Views that the module takes have their stand-in's base, which must itself stay in place.
    const TensorImpl& root = impl(impl(tensor).base.defined() ? impl(tensor).base : tensor);
    if (!tensor.is_same(own[name])) {
      traded_.emplace_back(own[name], alias(chosen.contains(&root) ? tensor.clone() : tensor));
    }
  }
  for (const auto& [place, stand_in] : traded_) {
    trade_places(place, stand_in);
  }
  ++checkpoint_suspensions;
}

Substitution::~Substitution() {
  --checkpoint_suspensions;
  for (const auto& [place, stand_in] : traded_) {
    trade_places(place, stand_in);
  }
}

}  // namespace tenon::detail
