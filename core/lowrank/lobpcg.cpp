#include <cmath>
#include <tenon/custom_function.hpp>
#include <tenon/lowrank.hpp>

#include "lowrank/search_space.hpp"

namespace tenon {
namespace {

constexpr std::string_view kName = "lobpcg";
/// How many steps may pass before the products are made anew.
constexpr int64_t kFreshFor = 32;

void check_operand(std::string_view name, const Tensor& x, const Tensor& a, int64_t columns) {
  if (!x.defined()) {
    return;
  }
  check_beside(kName, name, x, a);
  const Dims shape = Dims(a.sizes()).with(a.dim() - 1, columns);
  if (x.sizes() != shape && x.sizes() != IntArrayRef(shape).slice(a.dim() - 2)) {
    fail<ValueError>("lobpcg: {} has the shape {}; expected {}", name, x.sizes(), shape);
  }
}

/// Gives the number of vectors to iterate.
int64_t checked_width(const Tensor& a, int64_t k, const LobpcgOptions& options) {
  check_matrices(kName, a);
  const int64_t size = a.size(-1);
  if (a.size(-2) != size) {
    fail<ValueError>("lobpcg: A has the shape {}; expected square matrices", a.sizes());
  }
  const Tensor& start = options.X;
  const int64_t n = options.n.value_or(start.defined() && start.dim() > 0 ? start.size(-1) : k);
  if (k < 1 || k > n || n > size) {
    fail<ValueError>("lobpcg: k is {} and n is {}; expected 1 <= k <= n <= {}", k, n, size);
  }
  for (const Tensor& x : {a, options.B, start, options.iK}) {
    if (x.defined() && is_batched(x)) {
      fail("lobpcg: vmap cannot run it, as each matrix takes its own steps. Give it a batch.");
    }
  }
  check_operand("B", options.B, a, size);
  check_operand("iK", options.iK, a, size);
  check_operand("X", start, a, n);
  if (options.method != "ortho" && options.method != "basic") {
    fail<ValueError>(R"(lobpcg: method is "{}"; expected "ortho" or "basic")", options.method);
  }
  if (options.niter < -1 || !(options.tol.value_or(1) > 0)) {
    fail<ValueError>("lobpcg: expected a niter of -1 or more, and a tol above 0");
  }
  if (options.iK.defined() && options.precondition) {
    fail<ValueError>("lobpcg: give iK or precondition, not both");
  }
  return n;
}

/// One matrix's iteration.
class Iteration {
 public:
  Iteration(const Tensor& a, int64_t k, int64_t n, const LobpcgOptions& options)
      : k_(k),
        options_(options),
        inverse_(for_products(options.iK)),
        tolerance_(options.tol.value_or(std::sqrt(epsilon_of(a.dtype())))),
        space_(a, options.B,
               options.X.defined() ? options.X.t() : randn({n, a.size(0)}, a.options()),
               options.largest, options.method == "ortho") {}

  std::tuple<Tensor, Tensor> run() {
    for (int64_t step = 0;; ++step) {
      assess();
      // A result counts only if the true products bear it out.
      if (step > 0 && (converged_ >= k_ || step % kFreshFor == 0)) {
        space_.refresh();
        assess();
      }
      if ((options_.tracker && options_.tracker(state(step))) || converged_ >= k_) {
        return {values().narrow(0, 0, k_),
                space_.vectors().narrow(0, 0, k_).t().clone(MemoryFormat::Contiguous)};
      }
      if (step == options_.niter) {
        fail<LinAlgError>(
            "lobpcg did not converge in {} steps: {} of {} pairs have, and the worst relative "
            "residual is {:.3g} against a tol of {:.3g}. Raise niter, n or tol, or give iK.",
            step, converged_, k_, errors_.narrow(0, 0, k_).amax().item<double>(), tolerance_);
      }
      space_.step(directions(), active_);
    }
  }

 private:
  Tensor values() const { return space_.values().to(residuals_.dtype()).to(residuals_.device()); }

  static Tensor lengths(const Tensor& rows) {
    return linalg_vector_norm(rows, 2, 1).to(host_device()).to(kFloat64);
  }

  /// A residual must be small beside the matrices. That leaves a small eigenvalue unknown, so it
  /// must also be small beside e B x, or as small as rounding lets it be.
  Tensor allowed_residuals() const {
    const Tensor values = space_.values().abs();
    const bool has_b = options_.B.defined();
    const Tensor size = has_b ? lengths(space_.vectors()) : ones_like(values);
    const Tensor own = has_b ? values * lengths(space_.vectors_times_b()) : values;
    const Tensor of_a = (own / size).amax().clamp_min(space_.norm_of_a()) * size;
    const Tensor of_b = values * space_.norm_of_b() * size;
    const double epsilon = epsilon_of(residuals_.dtype());
    const Tensor rounding = (16 * of_a + 2 * of_b) * epsilon;
    return minimum((of_a + of_b) * tolerance_,
                   own * std::max(tolerance_, std::sqrt(epsilon)) + rounding);
  }

  void assess() {
    residuals_ = space_.residuals();
    lengths_ = lengths(residuals_);
    errors_ = where(lengths_ == 0, 0, lengths_ / allowed_residuals() * tolerance_);
    const std::vector<double> errors = errors_.to_vector<double>();
    active_.clear();
    for (int64_t i = 0; i < std::ssize(errors); ++i) {
      if (!(errors[i] < tolerance_)) {
        active_.push_back(i);
      }
    }
    converged_ = active_.empty() ? std::ssize(errors) : active_[0];
  }

  Tensor directions() const {
    Tensor rows = residuals_;
    // As unit vectors, so that their products neither overflow nor vanish.
    rows.div_(lengths_.to(rows.dtype()).to(rows.device()).unsqueeze(1));
    if (std::ssize(active_) < rows.size(0)) {
      rows = rows.index_select(0, tensor(active_, rows.device()));
    }
    if (!inverse_.defined() && !options_.precondition) {
      return rows;
    }
    const Tensor columns = rows.t().contiguous();
    const Tensor found =
        inverse_.defined() ? matmul(inverse_, columns) : options_.precondition(columns);
    if (!found.defined() || found.sizes() != columns.sizes()) {
      fail<ValueError>("lobpcg: the preconditioner must give the shape that it gets, {}",
                       columns.sizes());
    }
    check_beside(kName, "what the preconditioner gives", found, columns);
    return found.t();
  }

  LobpcgState state(int64_t step) const {
    return {step, converged_, values().clone(), space_.vectors().t(), errors_.clone()};
  }

  int64_t k_;
  const LobpcgOptions& options_;
  Tensor inverse_;
  double tolerance_;
  SearchSpace space_;
  Tensor residuals_;
  Tensor lengths_;
  Tensor errors_;
  std::vector<int64_t> active_;
  int64_t converged_ = 0;
};

std::tuple<Tensor, Tensor> for_each_matrix(const Tensor& a, int64_t k, int64_t n,
                                           const LobpcgOptions& options) {
  if (a.dim() == 2) {
    return Iteration(a, k, n, options).run();
  }
  const Tensor vectors = a.new_empty(Dims(a.sizes()).with(a.dim() - 1, k));
  const Tensor values = a.new_empty(vectors.select(-2, 0).sizes());
  for (int64_t i = 0; i < a.size(0); ++i) {
    LobpcgOptions own = options;
    for (Tensor* operand : {&own.B, &own.X, &own.iK}) {
      *operand = operand->defined() && operand->dim() == a.dim() ? (*operand)[i] : *operand;
    }
    const auto [found_values, found_vectors] = for_each_matrix(a[i], k, n, own);
    values[i].copy_(found_values);
    vectors[i].copy_(found_vectors);
  }
  return {values, vectors};
}

/// An eigenvalue changes as x^T (A - e B) x does, with x and e held.
std::tuple<Tensor, Tensor> with_gradient(const Tensor& a, const Tensor& b, const Tensor& values,
                                         const Tensor& vectors) {
  Tensor products = matmul(a, vectors);
  products = b.defined() ? products - matmul(b, vectors) * values.unsqueeze(-2) : products;
  const Tensor stand_in = (products * vectors).sum(-2);
  const auto forward = [&](autograd::AutogradContext& context) {
    context.set_materialize_grads(false);
    return autograd::variable_list{values, vectors};
  };
  const auto backward = [](autograd::AutogradContext&, const autograd::variable_list& gradients) {
    if (gradients[1].defined() || is_on(kAutogradLayer)) {
      fail("lobpcg: only the eigenvalues have a gradient, and only a first one. Use linalg.eigh.");
    }
    return autograd::variable_list{gradients[0]};
  };
  const auto results = detail::apply_function("lobpcg", {stand_in}, forward, backward);
  return {results[0], results[1]};
}

}  // namespace

std::tuple<Tensor, Tensor> lobpcg(const Tensor& a, int64_t k, const LobpcgOptions& options) {
  const int64_t n = checked_width(a, k, options);
  const WithoutLayers as_given(kAutocastLayer);
  const auto [values, vectors] = [&] {
    const WithoutLayers unrecorded(kAutogradLayer);
    return for_each_matrix(a, k, n, options);
  }();
  const Tensor& b = options.B;
  const bool records =
      is_on(kAutogradLayer) && (a.requires_grad() || (b.defined() && b.requires_grad()));
  return records ? with_gradient(a, b, values, vectors) : std::tuple(values, vectors);
}

}  // namespace tenon
