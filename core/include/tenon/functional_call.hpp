// A module as a function of its parameters:
//
//     const auto loss = [&](const Tensor& weight, const Tensor& x) {
//       return func::functional_call(model, {{"weight", weight}}, x).sum();
//     };
#pragma once

#include <tenon/nn/module.hpp>

namespace tenon::detail {

class Substitution {
 public:
  Substitution(const nn::Module& module, const nn::StateDict& tensors);
  ~Substitution();
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;

 private:
  /// Each of the module's, and what it has traded places with.
  std::vector<std::pair<Tensor, Tensor>> traded_;
};

}  // namespace tenon::detail

namespace tenon::func {

/// `module(args...)`, while its parameters and buffers with these names show the given tensors.
/// They do so through every handle, so tied ones stay tied. No other thread may use them meanwhile.
template <class Impl, class... Args>
auto functional_call(const nn::ModuleHolder<Impl>& module, const nn::StateDict& tensors,
                     Args&&... args) {
  const detail::Substitution substitution(*module, tensors);
  return module(std::forward<Args>(args)...);
}

}  // namespace tenon::func
