#include "transforms/derivatives.hpp"

#include "ops/define.hpp"
#include "transforms/vmap.hpp"

namespace tenon {
namespace {

Tensors followed_by(Tensors first, TensorList more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

/// The function with all its results in one list. `count` gets the number that are not aux.
TensorFunction flattened(const FunctionWithAux& function, size_t& count) {
  return [&](const Tensors& arguments) {
    WithAux results = function(arguments);
    count = results.values.size();
    return followed_by(std::move(results.values), results.aux);
  };
}

/// The vectors that are 1 in one element of one of the tensors, and otherwise 0.
class Basis {
 public:
  explicit Basis(TensorList tensors) : tensors_(tensors) {
    for (const Tensor& tensor : tensors) {
      starts_.push_back(size_);
      size_ += tensor.numel();
    }
  }

  /// vmap goes over these, so that a chunk makes only its own vectors.
  Mapped numbers() const { return {arange(size_, tensors_[0].device()), 0, "the basis"}; }

  Tensors vector(const Tensor& number) const {
    Tensors parts;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      const Tensor& like = tensors_[i];
      const Tensor own = arange(starts_[i], starts_[i] + like.numel(), like.device());
      parts.push_back((own == number.to(like.device())).to(like.dtype()).view(like.sizes()));
    }
    return parts;
  }

  /// Tensor i's stretch of a dimension that goes through all vectors.
  Tensor stretch(const Tensor& all, int64_t dim, size_t i) const {
    return all.narrow(dim, starts_[i], tensors_[i].numel());
  }

 private:
  TensorList tensors_;
  std::vector<int64_t> starts_;
  int64_t size_ = 0;
};

Tensor as_jacobian(const Tensor& block, IntArrayRef of_result, const Tensor& primal) {
  Dims shape = of_result;
  shape.append(primal.sizes());
  return block.reshape(shape);
}

void expect_float_results(std::string_view caller, TensorList results) {
  if (results.empty()) {
    fail<ValueError>("{}: the function gives no result to differentiate", caller);
  }
  for (const Tensor& result : results) {
    if (result.is_complex()) {
      fail<TypeError>("{}: result {} is {}; expected a real one. Use vjp, jvp or view_as_real.",
                      caller, &result - results.data(), result.dtype());
    }
    if (!result.is_floating_point()) {
      fail<TypeError>("{}: result {} is {}; only floating-point tensors have derivatives", caller,
                      &result - results.data(), result.dtype());
    }
  }
}

void expect_real_primals(std::string_view caller, TensorList primals) {
  if (std::ranges::any_of(primals, [](const Tensor& x) { return x.defined() && x.is_complex(); })) {
    fail<TypeError>("{}: expected real arguments, not complex. Use vjp, jvp or view_as_real.",
                    caller);
  }
}

/// A function of the arguments that `argnums` names, with the others fixed.
class Partial {
 public:
  Partial(std::string_view caller, const func::Function& function, const Tensors& arguments,
          std::span<const int64_t> argnums)
      : function_(function),
        arguments_(arguments),
        chosen_(checked_argnums(caller, argnums, arguments.size())) {}

  Tensors primals() const {
    Tensors values;
    for (const size_t i : chosen_) {
      values.push_back(arguments_[i]);
    }
    return values;
  }

  Tensors operator()(const Tensors& primals) const {
    Tensors all = arguments_;
    for (size_t i = 0; i < chosen_.size(); ++i) {
      all[chosen_[i]] = primals[i];
    }
    return function_(all);
  }

  FunctionWithAux with_aux(size_t count) const {
    return [this, count](const Tensors& primals) {
      const Tensors all = (*this)(primals);
      const auto aux = all.end() - static_cast<ptrdiff_t>(std::min(count, all.size()));
      return WithAux{{all.begin(), aux}, {aux, all.end()}};
    };
  }

 private:
  const func::Function& function_;
  const Tensors& arguments_;
  std::vector<size_t> chosen_;
};

func::Function gradient_function(func::Function function, std::vector<int64_t> argnums,
                                 size_t dropped) {
  return [=, function = std::move(function), argnums = std::move(argnums)](const Tensors& all) {
    const Partial partial("grad", function, all, argnums);
    WithAux found = gradients_of(partial, partial.primals());
    return followed_by(std::move(found.values), std::span(found.aux).subspan(dropped));
  };
}

}  // namespace

std::vector<size_t> detail::checked_argnums(std::string_view caller,
                                            std::span<const int64_t> argnums, size_t count) {
  if (argnums.empty()) {
    fail<ValueError>("{}: argnums is empty", caller);
  }
  std::vector<size_t> positions;
  for (const int64_t given : argnums) {
    const auto position = static_cast<size_t>(given) + (given < 0 ? count : 0);
    if (position >= count) {
      fail<ValueError>("{}: argnums has {}, and there are {} arguments", caller, given, count);
    }
    if (std::ranges::count(positions, position) != 0) {
      fail<ValueError>("{}: argnums names argument {} twice", caller, position);
    }
    positions.push_back(position);
  }
  return positions;
}

WithAux detail::gradients_of(const TensorFunction& function, const Tensors& primals) {
  const Pullback pullback("grad", primals, function);
  const Tensors& results = pullback.results();
  expect_float_results("grad", std::span(results).first(std::min<size_t>(results.size(), 1)));
  if (results[0].dim() != 0) {
    fail("grad: the function gives the shape {}; expected no dimensions. Use vjp or jacrev.",
         results[0].sizes());
  }
  return {pullback({ones_like(results[0])}, false), results};
}

WithAux detail::jacobians_by_rows(const FunctionWithAux& function, const Tensors& primals,
                                  std::optional<int64_t> chunk_size) {
  expect_real_primals("jacrev", primals);
  size_t count = 0;
  const Pullback pullback("jacrev", primals, flattened(function, count));
  const auto results = std::span(pullback.results()).first(count);
  expect_float_results("jacrev", results);
  const Basis basis(results);
  const auto row = [&](const Tensors& number) {
    std::vector<Mapped> parts;
    for (Tensor& gradient : pullback(basis.vector(number[0]))) {
      parts.push_back({std::move(gradient), 0, "a row"});
    }
    return parts;
  };
  const Tensors rows = map_over(row, {basis.numbers()}, func::Randomness::same, chunk_size);
  WithAux found{.aux = followed_by({}, std::span(pullback.results()).subspan(count))};
  for (size_t i = 0; i < count; ++i) {
    for (size_t j = 0; j < primals.size(); ++j) {
      found.values.push_back(
          as_jacobian(basis.stretch(rows[j], 0, i), results[i].sizes(), primals[j]));
    }
  }
  return found;
}

WithAux detail::jacobians_by_columns(const FunctionWithAux& function, const Tensors& primals,
                                     std::optional<int64_t> chunk_size,
                                     func::Randomness randomness) {
  if (primals.empty()) {
    fail<ValueError>("jacfwd: there is no tensor to differentiate by");
  }
  expect_real_primals("jacfwd", primals);
  size_t count = 0;
  const Basis basis(primals);
  const auto column = [&](const Tensors& number) {
    const auto [results, tangents] =
        push_forward("jacfwd", primals, basis.vector(number[0]), flattened(function, count));
    std::vector<Mapped> parts;
    for (size_t i = 0; i < results.size(); ++i) {
      parts.push_back(i < count ? Mapped{tangents[i], -1, "a column"}
                                : Mapped{results[i], {}, "jacfwd's aux"});
    }
    return parts;
  };
  const Tensors columns = map_over(column, {basis.numbers()}, randomness, chunk_size);
  WithAux found{.aux = followed_by({}, std::span(columns).subspan(count))};
  for (size_t i = 0; i < count; ++i) {
    const IntArrayRef shape = columns[i].sizes().slice(0, columns[i].dim() - 1);
    for (size_t j = 0; j < primals.size(); ++j) {
      found.values.push_back(as_jacobian(basis.stretch(columns[i], -1, j), shape, primals[j]));
    }
  }
  return found;
}

namespace func {

Function grad(Function function, std::vector<int64_t> argnums) {
  return gradient_function(std::move(function), std::move(argnums), 1);
}

Function grad_and_value(Function function, std::vector<int64_t> argnums) {
  return gradient_function(std::move(function), std::move(argnums), 0);
}

std::pair<Tensors, Function> vjp(const Function& function, const Tensors& primals) {
  const Pullback pullback("vjp", primals, function);
  return {pullback.results(),
          [pullback](const Tensors& cotangents) { return pullback(cotangents); }};
}

std::pair<Tensors, Tensors> jvp(const Function& function, const Tensors& primals,
                                const Tensors& tangents) {
  return push_forward("jvp", primals, tangents, function);
}

Function jacrev(Function function, JacobianOptions options) {
  return [function = std::move(function), options = std::move(options)](const Tensors& all) {
    const Partial partial("jacrev", function, all, options.argnums);
    WithAux found =
        jacobians_by_rows(partial.with_aux(options.aux), partial.primals(), options.chunk_size);
    return followed_by(std::move(found.values), found.aux);
  };
}

Function jacfwd(Function function, JacobianOptions options) {
  return [function = std::move(function), options = std::move(options)](const Tensors& all) {
    const Partial partial("jacfwd", function, all, options.argnums);
    WithAux found = jacobians_by_columns(partial.with_aux(options.aux), partial.primals(),
                                         options.chunk_size, options.randomness);
    return followed_by(std::move(found.values), found.aux);
  };
}

Function hessian(Function function, std::vector<int64_t> argnums) {
  const JacobianOptions options{.argnums = std::move(argnums)};
  return jacfwd(jacrev(std::move(function), options), options);
}

}  // namespace func
}  // namespace tenon
