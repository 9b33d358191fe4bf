// Compiling a function or a module. docs/compile.md says what is guarded, and what is not seen.
//
//     const auto scaled = tenon::compile([](const Tensor& x, double s) { return tanh(x * s); });
//     const Tensor y = scaled(x, 0.5);
#pragma once

#include <any>
#include <functional>
#include <memory>
#include <string>
#include <tenon/nn/module.hpp>
#include <tuple>
#include <vector>

namespace tenon {

struct CompileOptions {
  /// Whether it is an error to run eagerly.
  bool fullgraph = false;
  /// The most captures. After them, a call that fits no graph runs eagerly.
  int64_t recompile_limit = 8;
  /// Modules that the function calls, whose training flags are then guarded.
  std::vector<std::shared_ptr<const nn::Module>> modules;
};

namespace detail {

/// Calls `visit` with each tensor and each other value in an argument or a result, and with the
/// length of each list.
template <class T, class Visit>
void visit_values(T& value, const Visit& visit) {
  using Plain = std::remove_const_t<T>;
  if constexpr (requires { std::tuple_size<Plain>::value; }) {
    std::apply([&](auto&... parts) { (visit_values(parts, visit), ...); }, value);
  } else if constexpr (requires { value.has_value(); }) {
    const bool is_there = value.has_value();
    visit(is_there);
    if (is_there) {
      visit_values(*value, visit);
    }
  } else if constexpr (requires { value.capacity(); }) {
    const size_t length = value.size();
    visit(length);
    for (auto& part : value) {
      visit_values(part, visit);
    }
  } else {
    static_assert(std::is_same_v<Plain, Tensor> || std::is_same_v<Plain, Scalar> ||
                      std::is_arithmetic_v<Plain> || std::is_enum_v<Plain>,
                  "a compiled function takes and gives tensors, numbers and enums, and vectors, "
                  "tuples and optionals of them");
    visit(value);
  }
}

/// The tensors and the numbers in some arguments, or in a result.
struct FlatValues {
  std::vector<Tensor> tensors;
  std::vector<Scalar> numbers;
  /// A result without its tensors.
  std::any shell;

  template <class T>
  void add(const T& whole) {
    visit_values(whole, [this]<class Part>(const Part& part) {
      if constexpr (std::is_same_v<Part, Tensor>) {
        tensors.push_back(part);
      } else if constexpr (std::is_enum_v<Part>) {
        numbers.emplace_back(static_cast<int64_t>(part));
      } else {
        numbers.emplace_back(part);
      }
    });
  }
};

/// Gives `whole` these tensors, or undefined ones if there are none.
template <class T>
T with_tensors(T whole, TensorList tensors) {
  size_t next = 0;
  visit_values(whole, [&]<class Part>(Part& part) {
    if constexpr (std::is_same_v<Part, Tensor>) {
      part = tensors.empty() ? Tensor() : tensors[next++];
    }
  });
  return whole;
}

/// The graphs of one function.
class GraphCache {
 public:
  explicit GraphCache(CompileOptions options);
  ~GraphCache();

  /// `signature` tells the types of the arguments. `body` runs the function on other tensors.
  FlatValues call(const std::type_info& signature, FlatValues arguments,
                  const std::function<FlatValues(TensorList)>& body);
  std::string explain() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace detail

/// Copies share their graphs. Any number of threads may call it, if they may call the function.
template <class Callable>
class Compiled {
 public:
  /// Internal.
  Compiled(Callable callable, CompileOptions options)
      : callable_(std::move(callable)),
        cache_(std::make_shared<detail::GraphCache>(std::move(options))) {}

  /// Arguments and results are tensors, numbers and enums, and vectors, tuples and optionals of
  /// them.
  template <class... Args>
  auto operator()(const Args&... args) const {
    using Result = std::decay_t<std::invoke_result_t<const Callable&, const Args&...>>;
    detail::FlatValues arguments;
    (arguments.add(args), ...);
    const auto body = [&](TensorList tensors) {
      const auto own = detail::with_tensors(std::tuple<Args...>(args...), tensors);
      detail::FlatValues flat;
      if constexpr (std::is_void_v<Result>) {
        std::apply(callable_, own);
      } else {
        Result result = std::apply(callable_, own);
        flat.add(result);
        flat.shell = detail::with_tensors(std::move(result), {});
      }
      return flat;
    };
    detail::FlatValues flat =
        cache_->call(typeid(std::tuple<Args...>), std::move(arguments), std::cref(body));
    if constexpr (!std::is_void_v<Result>) {
      return detail::with_tensors(std::any_cast<Result>(std::move(flat.shell)), flat.tensors);
    }
  }

  /// For people: each graph as it runs, why it was captured, and why any call ran eagerly.
  std::string explain() const { return cache_->explain(); }

 private:
  Callable callable_;
  std::shared_ptr<detail::GraphCache> cache_;
};

/// A function that gives the same results. Its first call runs `callable` and records the ops;
/// later calls with arguments of the same kind run the graph, fused.
template <class Callable>
Compiled<Callable> compile(Callable callable, CompileOptions options = {}) {
  if constexpr (requires { options.modules.emplace_back(callable.ptr()); }) {
    options.modules.emplace_back(callable.ptr());
  }
  return {std::move(callable), std::move(options)};
}

}  // namespace tenon
