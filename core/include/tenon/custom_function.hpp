// Functions with a backward of their own:
//
//     struct Cube : autograd::Function<Cube> {
//       static Tensor forward(autograd::AutogradContext* ctx, const Tensor& x) {
//         ctx->save_for_backward({x});
//         return x * x * x;
//       }
//       static autograd::variable_list backward(autograd::AutogradContext* ctx,
//                                               autograd::variable_list grads) {
//         const Tensor x = ctx->get_saved_variables()[0];
//         return {3 * x * x * grads[0]};
//       }
//     };
//     const Tensor y = Cube::apply(x);
#pragma once

#include <any>
#include <functional>
#include <map>
#include <string>
#include <tenon/tensor.hpp>
#include <typeinfo>
#include <vector>

namespace tenon::detail {
class FunctionNode;
}

namespace tenon::autograd {

// NOLINTNEXTLINE(readability-identifier-naming): libtorch's name
using variable_list = std::vector<Tensor>;

/// What forward tells backward. Every backward call gets a copy of its own.
class AutogradContext {
 public:
  /// For anything but tensors.
  std::map<std::string, std::any> saved_data;

  /// In forward. Backward is an error if one of them is changed in place before it.
  void save_for_backward(variable_list tensors) { saved_ = std::move(tensors); }
  /// In forward: the inputs that it changes in place, which it also has to return.
  void mark_dirty(variable_list inputs) { dirty_ = std::move(inputs); }
  /// In forward: outputs that do not require grad.
  void mark_non_differentiable(variable_list outputs) { non_differentiable_ = std::move(outputs); }
  /// In forward: whether an output without a gradient gets zeros, as by default, or an undefined
  /// one.
  void set_materialize_grads(bool value) { materializes_ = value; }

  /// In backward. Inputs and outputs among them have their history, so higher orders work.
  const variable_list& get_saved_variables() const { return saved_; }
  /// Whether the gradient of forward's argument `index` is asked for: in backward, by this pass.
  bool needs_input_grad(size_t index) const { return needs_grad_.at(index); }

 private:
  friend class detail::FunctionNode;
  variable_list saved_;
  variable_list dirty_;
  variable_list non_differentiable_;
  std::vector<bool> needs_grad_;
  bool materializes_ = true;
};

}  // namespace tenon::autograd

namespace tenon::detail {

/// Runs `forward` without recording, and makes its outputs those of one node, whose gradients
/// `backward` gives: one for each of `inputs`. An undefined tensor stands for an input or output
/// that is no tensor, and for a gradient that is zero or not needed. Under func::jvp, `jvp` gives
/// the outputs' tangents from the inputs'. Without it they come from differentiating `backward`.
autograd::variable_list apply_function(
    std::string name, TensorList inputs,
    const std::function<autograd::variable_list(autograd::AutogradContext&)>& forward,
    std::function<autograd::variable_list(autograd::AutogradContext&, autograd::variable_list)>
        backward,
    const std::function<autograd::variable_list(autograd::AutogradContext&,
                                                autograd::variable_list)>& jvp = {});

/// The name of a class, without its namespaces.
std::string class_name(const std::type_info& type);

}  // namespace tenon::detail

namespace tenon::autograd {

/// `T::forward(ctx, args...)` returns a Tensor or a variable_list. `T::backward(ctx, grads)`
/// returns one gradient for each argument, in which each tensor of a list counts as one.
/// `T::jvp(ctx, tangents)` is optional, and returns one tangent for each result.
template <class T>
struct Function {  // NOLINT(bugprone-crtp-constructor-accessibility): it is never constructed
  template <class... Args>
  static auto apply(Args&&... args) {
    using Result = std::decay_t<decltype(T::forward(nullptr, std::forward<Args>(args)...))>;
    constexpr bool kReturnsOne = std::is_same_v<Result, Tensor>;
    static const std::string name = detail::class_name(typeid(T));
    variable_list inputs;
    (collect(inputs, args), ...);
    std::function<variable_list(AutogradContext&, variable_list)> jvp;
    if constexpr (requires { &T::jvp; }) {
      jvp = [](AutogradContext& context, const variable_list& tangents) -> variable_list {
        return T::jvp(&context, tangents);
      };
    }
    variable_list outputs = detail::apply_function(
        name, inputs,
        [&](AutogradContext& context) -> variable_list {
          return {T::forward(&context, std::forward<Args>(args)...)};
        },
        // NOLINTNEXTLINE(performance-unnecessary-value-param): backward may take them by value
        [](AutogradContext& context, variable_list grads) -> variable_list {
          return T::backward(&context, std::move(grads));
        },
        jvp);
    if constexpr (kReturnsOne) {
      return Tensor(std::move(outputs[0]));
    } else {
      return outputs;
    }
  }

 private:
  template <class Arg>
  static void collect(variable_list& inputs, const Arg& arg) {
    if constexpr (std::is_same_v<Arg, Tensor>) {
      inputs.push_back(arg);
    } else if constexpr (std::is_same_v<Arg, std::optional<Tensor>>) {
      inputs.push_back(arg.value_or(Tensor()));
    } else if constexpr (std::is_convertible_v<const Arg&, std::span<const Tensor>>) {
      inputs.insert(inputs.end(), arg.begin(), arg.end());
    } else {
      inputs.emplace_back();
    }
  }
};

}  // namespace tenon::autograd
