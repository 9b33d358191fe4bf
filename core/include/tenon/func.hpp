// Transforms of functions over tensors, as in torch.func. They compose in any order:
//
//     const auto loss = [](const Tensor& w, const Tensor& x) { return tanh(dot(w, x)); };
//     const Tensor per_example = func::vmap(func::grad(loss), {.in_dims = {{}, 0}})(w, xs)[0];
#pragma once

#include <functional>
#include <optional>
#include <tenon/randomness.hpp>
#include <tenon/tensor.hpp>
#include <tuple>
#include <utility>
#include <vector>

namespace tenon::func {

using Tensors = std::vector<Tensor>;

}  // namespace tenon::func

namespace tenon::detail {

template <class Callable, class... Taken>
constexpr bool takes_tensors() {
  if constexpr (sizeof...(Taken) > 8) {
    return false;
  } else if constexpr (std::is_invocable_v<Callable&, Taken...>) {
    return true;
  } else {
    return takes_tensors<Callable, const Tensor&, Taken...>();
  }
}

}  // namespace tenon::detail

namespace tenon::func {

/// What the transforms take and give: a function from tensors to tensors.
class Function {
 public:
  /// From a callable that takes `const Tensors&`, or up to 8 tensors. It may return a Tensor, a
  /// tuple of them, or Tensors.
  template <class Callable>
    requires(!std::is_same_v<Callable, Function> &&
             (std::is_invocable_v<Callable&, const Tensors&> ||
              detail::takes_tensors<Callable, const Tensor&>()))
  Function(Callable callable)
      : body_([callable = std::move(callable)](const Tensors& arguments) mutable {
          if constexpr (std::is_invocable_v<Callable&, const Tensors&>) {
            return as_list(callable(arguments));
          } else {
            return spread(callable, arguments, std::index_sequence<0>());
          }
        }) {}

  Tensors operator()(const Tensors& arguments) const { return body_(arguments); }
  template <std::convertible_to<Tensor>... Rest>
  Tensors operator()(const Tensor& first, const Rest&... rest) const {
    return body_({first, rest...});
  }

 private:
  static Tensors as_list(Tensors results) { return results; }
  static Tensors as_list(Tensor result) { return {std::move(result)}; }
  template <class... T>
  static Tensors as_list(const std::tuple<T...>& results) {
    return std::apply([](const auto&... each) { return Tensors{each...}; }, results);
  }

  static void expect_count(size_t given, size_t taken);

  template <class Callable, size_t... i>
  static Tensors spread(Callable& callable, const Tensors& arguments, std::index_sequence<i...>) {
    if constexpr (std::is_invocable_v<Callable&, decltype(arguments[i])...>) {
      expect_count(arguments.size(), sizeof...(i));
      return as_list(callable(arguments[i]...));
    } else {
      return spread(callable, arguments, std::make_index_sequence<sizeof...(i) + 1>());
    }
  }

  std::function<Tensors(const Tensors&)> body_;
};

struct VmapOptions {
  /// The dimension to map over: one for all arguments, or one for each. Without one, every example
  /// gets the whole argument.
  std::vector<std::optional<int64_t>> in_dims = {0};
  /// Where the results get that dimension. One without must not depend on the example.
  std::vector<std::optional<int64_t>> out_dims = {0};
  Randomness randomness = Randomness::error;
  /// How many examples run at a time. By default all.
  std::optional<int64_t> chunk_size;
};

/// The function that applies `function` to each example, without a loop.
Function vmap(Function function, VmapOptions options = {});

/// `function`'s first result has no dimensions. Gives its gradient by each of the arguments
/// `argnums`, followed by the other results.
Function grad(Function function, std::vector<int64_t> argnums = {0});
/// The same, with the first result after the gradients.
Function grad_and_value(Function function, std::vector<int64_t> argnums = {0});

/// The results at `primals`, and the function from a cotangent for each result to one for each
/// primal. An undefined cotangent is zero.
std::pair<Tensors, Function> vjp(const Function& function, const Tensors& primals);

/// The results at `primals`, and how they change along `tangents`.
std::pair<Tensors, Tensors> jvp(const Function& function, const Tensors& primals,
                                const Tensors& tangents);

struct JacobianOptions {
  std::vector<int64_t> argnums = {0};
  /// How many of the last results are passed on, and not differentiated.
  size_t aux = 0;
  /// How many rows or columns are made at a time. By default all.
  std::optional<int64_t> chunk_size;
  /// For jacfwd.
  Randomness randomness = Randomness::error;
};

/// For each result, and within that for each of `argnums`, the Jacobian: its shape is the result's
/// and then the argument's. The `aux` results follow. jacrev makes rows, and jacfwd columns.
Function jacrev(Function function, JacobianOptions options = {});
Function jacfwd(Function function, JacobianOptions options = {});
/// jacfwd of jacrev.
Function hessian(Function function, std::vector<int64_t> argnums = {0});

}  // namespace tenon::func
