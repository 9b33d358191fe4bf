#include "lowrank/search_space.hpp"

#include <cmath>

namespace tenon::detail {
namespace {

Tensor on_host(const Tensor& small) { return small.to(host_device()).to(kFloat64); }

Tensor placed_like(const Tensor& small, const Tensor& like) {
  return small.to(like.dtype()).to(like.device());
}

Tensor positions(const std::vector<int64_t>& list) {
  return tensor(list, TensorOptions(kInt64).device(host_device()));
}

/// Columns C for which C^T gram C is the identity, without the directions that rounding has left
/// unknown: Stathopoulos and Wu's SVQB.
Tensor whitening(const Tensor& gram, double epsilon) {
  const Tensor squares = gram.diagonal().abs();
  const Tensor scale = where(squares > 0, squares.rsqrt(), 0).unsqueeze(1);
  const auto [spectrum, axes] = linalg_eigh(gram * scale * scale.t());
  const std::vector<double> values = spectrum.to_vector<double>();
  const double floor = std::max(values.back(), 1.0) * epsilon;
  if (values[0] < -std::sqrt(floor) * 32) {
    fail<LinAlgError>("lobpcg: B is not positive definite");
  }
  const auto first = std::ranges::upper_bound(values, 16 * floor) - values.begin();
  return (scale * axes).slice(1, first) * spectrum.slice(0, first).rsqrt();
}

double greatest_stretch(const Tensor& products, const Tensor& rows) {
  return (linalg_vector_norm(products, 2, 1) / linalg_vector_norm(rows, 2, 1))
      .amax()
      .item<double>();
}

void expect_symmetric(std::string_view name, const Tensor& rows, const Tensor& products) {
  const Tensor gram = on_host(mm(rows, products.t()));
  const auto size = [](const Tensor& x) { return linalg_vector_norm(x).item<double>(); };
  // Products of random vectors are about this much smaller than their norms allow.
  const double usual = size(rows) * size(products) / std::sqrt(static_cast<double>(rows.size(1)));
  if (size(gram - gram.t()) > usual * std::sqrt(epsilon_of(rows.dtype())) * 8) {
    fail<LinAlgError>("lobpcg: {} is not symmetric", name);
  }
}

/// NaN passes, and is reported with the first products.
void expect_positive_diagonal(const Tensor& b) {
  Tensor positive;
  if (is_strided(b)) {
    positive = logical_not(b.diagonal() <= 0);
  } else {
    const Tensor entries = b.to_sparse().coalesce();
    positive = (entries.indices()[0] == entries.indices()[1]) & logical_not(entries.values() <= 0);
  }
  if (positive.sum().item<int64_t>() != b.size(0)) {
    fail<LinAlgError>("lobpcg: B is not positive definite: its diagonal is not positive");
  }
}

}  // namespace

SearchSpace::SearchSpace(const Tensor& a, const Tensor& b, const Tensor& start, bool largest,
                         bool orthonormal)
    : a_(for_products(a)),
      b_(for_products(b)),
      n_(start.size(0)),
      largest_(largest),
      orthonormal_(orthonormal),
      now_(allocate_rows(start)),
      next_(allocate_rows(start)) {
  if (b.defined()) {
    expect_positive_diagonal(b);
  }
  // The start may be near the smallest vectors, so two random ones probe the matrices.
  rows(kPlain, 0, 2).copy_(randn({2, start.size(1)}, start.options()));
  multiply(0, 2);
  for (size_t i = 0; i < (b_.defined() ? 2U : 1U); ++i) {
    const Tensor products = rows(i == 0 ? kTimesA : kTimesB, 0, 2);
    norms_[i] = greatest_stretch(products, rows(kPlain, 0, 2));
    expect_symmetric(i == 0 ? "A" : "B", rows(kPlain, 0, 2), products);
  }
  rows(kPlain, 0, n_).copy_(start);
  kept_ = n_;
  refresh();
}

SearchSpace::Rows SearchSpace::allocate_rows(const Tensor& like) const {
  const auto make = [&] { return like.new_empty({3 * n_, like.size(1)}); };
  const Tensor plain = make();
  return {plain, make(), b_.defined() ? make() : plain};
}

Tensor SearchSpace::rows(Part part, int64_t first, int64_t end) const {
  return now_[part].narrow(0, first, end - first);
}

void SearchSpace::multiply(int64_t first, int64_t end) {
  const Tensor columns = rows(kPlain, first, end).t().contiguous();
  rows(kTimesA, first, end).copy_(matmul(a_, columns).t());
  if (b_.defined()) {
    rows(kTimesB, first, end).copy_(matmul(b_, columns).t());
  }
}

void SearchSpace::measure(int64_t first, int64_t end) {
  for (const auto& [gram, part] : {std::pair(&gram_a_, kTimesA), std::pair(&gram_b_, kTimesB)}) {
    const Tensor border = on_host(mm(rows(part, first, end), rows(kPlain, 0, end).t()));
    if (!all(isfinite(border)).item<bool>()) {
      fail<LinAlgError>("lobpcg: an input holds NaN or an infinity, or the products overflow");
    }
    const Tensor whole = border.new_empty({end, end});
    if (first != 0) {
      whole.narrow(0, 0, first).narrow(1, 0, first).copy_(*gram);
    }
    whole.slice(0, first).copy_(border);
    whole.slice(1, first).slice(0, 0, first).copy_(border.narrow(1, 0, first).t());
    *gram = (whole + whole.t()) / 2;
  }
}

Tensor SearchSpace::residuals() const {
  const Tensor scaled = rows(kTimesB, 0, n_) * placed_like(values_, now_[kPlain]).unsqueeze(1);
  return sub_out(scaled, rows(kTimesA, 0, n_), scaled);
}

/// The Gram matrices that follow account for what one pass leaves.
void SearchSpace::orthogonalise(const Tensor& directions) const {
  const Tensor shares = mm(directions, rows(kTimesB, 0, kept_).t());
  const Tensor target = rows(kPlain, kept_, kept_ + directions.size(0));
  sub_out(target, directions, mm_out(target, shares, rows(kPlain, 0, kept_)));
}

void SearchSpace::step(const Tensor& directions, const std::vector<int64_t>& active) {
  const int64_t end = kept_ + directions.size(0);
  if (orthonormal_) {
    orthogonalise(directions);
  } else {
    rows(kPlain, kept_, end).copy_(directions);
  }
  multiply(kept_, end);
  // Without an orthonormal basis, errors in the known part would grow with every step.
  measure(orthonormal_ ? kept_ : 0, end);
  advance(end, active);
}

void SearchSpace::refresh() {
  multiply(0, kept_);
  measure(0, kept_);
  advance(kept_, {});
}

void SearchSpace::advance(int64_t end, const std::vector<int64_t>& active) {
  const double epsilon = epsilon_of(now_[kPlain].dtype());
  const Tensor basis = whitening(gram_b_, orthonormal_ ? std::pow(epsilon, 0.6) : epsilon * 64);
  if (basis.size(1) < n_) {
    fail<LinAlgError>("lobpcg: the columns of X are not independent, or B is singular");
  }
  const auto [spectrum, axes] = linalg_eigh(mm(basis.t(), mm(gram_a_, basis)));
  values_ = (largest_ ? spectrum.flip(0) : spectrum).narrow(0, 0, n_);
  const Tensor ritz = mm(basis, largest_ ? axes.flip(1) : axes);
  Tensor combinations = ritz.narrow(1, 0, n_);

  // A step is what a vector has taken from outside X.
  Tensor steps = active.empty() ? eye(end, ritz.options()).slice(1, n_)
                                : combinations.index_select(1, positions(active));
  steps.narrow(0, 0, n_).zero_();
  if (orthonormal_ && steps.size(1) != 0) {
    // The other Ritz vectors are an orthonormal basis of what X leaves.
    const Tensor others = ritz.slice(1, n_);
    const Tensor shares = mm(others.t(), mm(gram_b_, steps));
    steps = others.size(1) == 0 ? others : mm(others, std::get<0>(linalg_qr(shares, "reduced")));
  } else if (steps.size(1) != 0) {
    const Tensor squares = (steps * mm(gram_b_, steps)).sum(0);
    steps = steps * where(squares > 0, squares.rsqrt(), 0);
  }
  combinations = cat({combinations, steps}, 1);
  kept_ = combinations.size(1);
  gram_a_ = mm(combinations.t(), mm(gram_a_, combinations));
  gram_b_ = mm(combinations.t(), mm(gram_b_, combinations));

  const Tensor weights = placed_like(combinations.t().contiguous(), now_[kPlain]);
  for (const Part part : {kPlain, kTimesA, kTimesB}) {
    if (part != kTimesB || b_.defined()) {
      mm_out(next_[part].narrow(0, 0, kept_), weights, rows(part, 0, end));
    }
  }
  std::swap(now_, next_);
}

}  // namespace tenon::detail
