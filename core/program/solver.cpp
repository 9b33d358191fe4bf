#include "program/solver.hpp"

#include <charconv>
#include <cmath>
#include <numeric>

#include "program/linear_fit.hpp"

namespace tenon::detail {
namespace {

using Operation = Expression::Kind;
using Column = Solver::Column;

constexpr int64_t kLargestDivisor = 512;
/// Values below this can be multiplied by a divisor, and added, without overflow.
constexpr int64_t kComfortable = int64_t{1} << 48;
/// How many of the earliest knowns the search for sums with a product tries.
constexpr size_t kMostKnownsInTriples = 24;

bool is_comfortable(const Column& values) {
  return std::ranges::all_of(values,
                             [](int64_t v) { return v > -kComfortable && v < kComfortable; });
}

/// The range of the b for which `quotients` is floor((multiple * dividends + b) / divisor).
std::optional<Reach> addend_for(const Column& quotients, const Column& dividends, int64_t multiple,
                                int64_t divisor) {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
  for (size_t i = 0; i < quotients.size() && low <= high; ++i) {
    const int64_t least = quotients[i] * divisor - multiple * dividends[i];
    low = std::max(low, least);
    high = std::min(high, least + divisor - 1);
  }
  return low <= high ? std::optional(Reach{low, high}) : std::nullopt;
}

struct RealForm {
  double outer = 1;
  /// Not 0 for outer * sqrt(inner * ratio). Otherwise it is outer * ratio.
  double inner = 0;
};

/// The form with the shortest decimal that gives `values`, but for their rounding to `dtype`.
std::optional<RealForm> form_for(const std::vector<double>& values,
                                 const std::vector<double>& ratios, DType dtype) {
  const auto fits = [&](RealForm form, double tolerance) {
    for (size_t i = 0; i < values.size(); ++i) {
      const double made = form.inner != 0 ? std::sqrt(form.inner * ratios[i]) : ratios[i];
      const double error = rounded_to(form.outer * made, dtype).real() - values[i];
      if (!(std::abs(error) <= tolerance * std::abs(values[i]))) {
        return false;
      }
    }
    return true;
  };
  const double plain = values[0] / ratios[0];
  const double rooted = values[0] / std::sqrt(ratios[0]);
  for (int digits = 1; digits <= 17 && (fits({plain}, 0.02) || fits({rooted, 1}, 0.02)); ++digits) {
    const auto shortened = [&](double c) {
      const std::string text = fmt::format("{:.{}g}", c, digits);
      std::from_chars(text.data(), text.data() + text.size(), c);
      return c;
    };
    for (const RealForm form : {RealForm{shortened(plain)}, RealForm{shortened(rooted), 1},
                                RealForm{std::copysign(1, rooted), shortened(rooted * rooted)}}) {
      if (fits(form, slack_of_reals(dtype))) {
        return form;
      }
    }
  }
  return {};
}

}  // namespace

Solver::Solver(const std::vector<DimSizes>& probes)
    : dim_count_(probes[0].size()), probe_count_(probes.size()) {
  for (size_t d = 0; d < dim_count_; ++d) {
    Known& dim = knowns_.emplace_back(Known{{.variable = static_cast<int32_t>(d)}});
    for (const DimSizes& sizes : probes) {
      dim.values.push_back(sizes[d]);
    }
    solved_.emplace(dim.values, dim.term);
  }
}

Term Solver::make(Operation kind, const Term& a, const Term& b) {
  const auto same = [](const Term& x, const Term& y) {
    return x.variable == y.variable && x.literal.type() == y.literal.type() &&
           x.literal.to<long double>() == y.literal.to<long double>();
  };
  const auto found = std::ranges::find_if(expressions_, [&](const Expression& e) {
    return e.kind == kind && same(e.a, a) && same(e.b, b);
  });
  const size_t position = found - expressions_.begin();
  if (found == expressions_.end()) {
    expressions_.push_back({kind, a, b});
  }
  return {.variable = static_cast<int32_t>(dim_count_ + position)};
}

Term Solver::scaled(int64_t factor, const Term& term) {
  return factor == 1 ? term : make(Operation::multiply, {factor}, term);
}

Term Solver::plus(const Term& term, int64_t addend) {
  return addend == 0 ? term : make(Operation::add, term, {addend});
}

size_t Solver::remember(Known known) {
  const size_t position =
      std::ranges::find(knowns_, known.values, &Known::values) - knowns_.begin();
  if (position == knowns_.size()) {
    knowns_.push_back(std::move(known));
  }
  return position;
}

Term Solver::declare(const InputSize& size) {
  Known known = knowns_[size.dim];
  known.term = plus(scaled(size.scale, known.term), size.offset);
  for (int64_t& value : known.values) {
    value = size.scale * value + size.offset;
  }
  solved_.emplace(known.values, known.term);
  remember(known);
  return known.term;
}

std::optional<Column> Solver::values_of(const Product& product) const {
  Column values(probe_count_, 1);
  for (const size_t factor : product) {
    for (size_t i = 0; i < probe_count_; ++i) {
      if (__builtin_mul_overflow(values[i], knowns_[factor].values[i], &values[i])) {
        return {};
      }
    }
  }
  return values;
}

Solver::Known Solver::known_for(const Product& product) {
  Known known = knowns_[product[0]];
  for (size_t i = 1; i < product.size(); ++i) {
    known.term = make(Operation::multiply, known.term, knowns_[product[i]].term);
    known.period = std::max(known.period, knowns_[product[i]].period);
  }
  known.values = *values_of(product);
  return knowns_[remember(known)];
}

std::optional<Term> Solver::combination(const std::vector<Product>& basis, const Column& values) {
  std::vector<Column> columns;
  for (const Product& product : basis) {
    std::optional<Column> column = values_of(product);
    if (!column) {
      return {};
    }
    columns.push_back(std::move(*column));
  }
  const std::optional<Fractions> fit = linear_fit(columns, values);
  if (!fit) {
    return {};
  }
  // The common factor stays outside, so that other formulas can build on what is left.
  int64_t common = 0;
  for (const int64_t numerator : fit->numerators) {
    common = std::gcd(common, numerator);
  }
  if (common == 0) {
    return Term{0};
  }
  Known sum{.values = values};
  int64_t constant = 0;
  for (size_t j = 0; j < basis.size(); ++j) {
    const int64_t coefficient = fit->numerators[j] / common;
    if (basis[j].empty()) {
      constant = coefficient;
    } else if (coefficient != 0) {
      const Known part = known_for(basis[j]);
      const Term term = scaled(coefficient, part.term);
      sum.term = sum.term.is_literal() ? term : make(Operation::add, sum.term, term);
      sum.period = std::max(sum.period, part.period);
    }
  }
  sum.term = plus(sum.term, constant);
  if (fit->denominator != 1) {
    sum.term = make(Operation::floor_divide, sum.term, {fit->denominator});
  }
  for (int64_t& value : sum.values) {
    value /= common;
  }
  return scaled(common, knowns_[remember(sum)].term);
}

std::optional<Solver::Known> Solver::quotient_for(const Column& quotients) {
  const auto [low, high] = std::ranges::minmax_element(quotients);
  for (int64_t divisor = 2; divisor <= kLargestDivisor; ++divisor) {
    for (const Known& dividend : knowns_) {
      const int64_t period = divisor * dividend.period;
      if (period > kLargestDivisor || !is_comfortable(dividend.values)) {
        continue;
      }
      const int64_t run =
          dividend.values[high - quotients.begin()] - dividend.values[low - quotients.begin()];
      const int64_t slope = run > 0 && divisor <= 16 ? (*high - *low) * divisor / run : 0;
      for (const int64_t multiple : {int64_t{1}, slope, slope + 1}) {
        const auto addend = multiple > 0 && multiple <= 1 << 12
                                ? addend_for(quotients, dividend.values, multiple, divisor)
                                : std::nullopt;
        if (addend) {
          // Probes in several dims meet the remainders by chance, and may have missed some.
          const bool is_open = addend->extent() > std::gcd(multiple, divisor);
          period_ = std::max(period_, is_open ? std::min(8 * period, kLargestDivisor) : period);
          const Term shifted = plus(scaled(multiple, dividend.term), addend->low);
          return Known{make(Operation::floor_divide, shifted, {divisor}), quotients, period};
        }
      }
    }
  }
  return {};
}

std::optional<Term> Solver::floor_division(const Column& values) {
  if (!is_comfortable(values)) {
    return {};
  }
  int64_t step = 0;
  for (const int64_t value : values) {
    step = std::gcd(step, value - values[0]);
  }
  if (step == 0) {
    return {};
  }
  for (const int64_t factor : {int64_t{1}, int64_t{-1}, step, -step}) {
    const int64_t rest = values[0] % factor;
    Column quotients = values;
    for (int64_t& value : quotients) {
      value = (value - rest) / factor;
    }
    if (const auto quotient = quotient_for(quotients)) {
      remember(*quotient);
      const Term whole = plus(scaled(factor, quotient->term), rest);
      if (rest != 0) {
        remember({whole, values, quotient->period});
      }
      return whole;
    }
  }
  return {};
}

std::optional<Term> Solver::multiple_of_a_quotient(const Column& values) {
  for (size_t k = 0; k < knowns_.size(); ++k) {
    Column rest;
    for (size_t i = 0; i < probe_count_; ++i) {
      const int64_t factor = knowns_[k].values[i];
      if (factor > 0 && values[i] % factor == 0) {
        rest.push_back(values[i] / factor);
      }
    }
    if (const auto term = rest.size() == probe_count_ ? floor_division(rest) : std::nullopt) {
      return make(Operation::multiply, knowns_[k].term, *term);
    }
  }
  return {};
}

std::optional<Term> Solver::polynomial(const Column& values) {
  std::vector<Product> monomials = {{}};
  for (size_t degree = 1; degree <= 4; ++degree) {
    for (const Product& lower : std::vector(monomials)) {
      for (size_t d = lower.empty() ? 0 : lower.back();
           lower.size() == degree - 1 && d < dim_count_; ++d) {
        monomials.push_back(lower);
        monomials.back().push_back(d);
      }
    }
    if (monomials.size() >= probe_count_) {
      break;
    }
    if (const auto term = combination(monomials, values)) {
      return term;
    }
  }
  return {};
}

std::optional<Term> Solver::search(const Column& values) {
  const size_t count = knowns_.size();
  std::optional<Term> found;
  const auto try_each = [&](size_t end, const auto& basis_for) {
    for (size_t i = 0; i < end && !found; ++i) {
      found = combination(basis_for(i), values);
    }
  };
  const auto try_pairs = [&](size_t end, const auto& basis_for) {
    for (size_t j = 0; j < end && !found; ++j) {
      try_each(j + 1, [&](size_t i) { return basis_for(i, j); });
    }
  };
  using Basis = std::vector<Product>;
  try_each(count, [](size_t i) { return Basis{{i}}; });
  try_pairs(count, [](size_t i, size_t j) { return Basis{{i, j}}; });
  try_each(dim_count_, [](size_t i) { return Basis{{}, {i}}; });
  // Two values always lie on a line, so a quotient that takes no more is no evidence for one.
  try_each(count, [&](size_t i) {
    const auto [low, high] = std::ranges::minmax(knowns_[i].values);
    const bool has_third =
        std::ranges::any_of(knowns_[i].values, [&](int64_t v) { return v != low && v != high; });
    return has_third ? Basis{{}, {i}} : Basis{{i}};
  });
  found = found ? found : floor_division(values);
  try_pairs(count, [](size_t i, size_t j) { return Basis{{}, {i, j}}; });
  try_pairs(count, [](size_t i, size_t j) { return Basis{{}, {i}, {j}}; });
  found = found ? found : polynomial(values);
  found = found ? found : multiple_of_a_quotient(values);
  const size_t few = std::min(count, kMostKnownsInTriples);
  for (size_t k = 0; k < few; ++k) {
    try_pairs(few, [&](size_t i, size_t j) { return Basis{{}, {k}, {i, j}}; });
  }
  return found;
}

std::optional<Term> Solver::integer(const Column& values) {
  if (std::ranges::count(values, values[0]) == std::ssize(values)) {
    return Term{values[0]};
  }
  if (const auto earlier = solved_.find(values); earlier != solved_.end()) {
    return earlier->second;
  }
  const std::optional<Term> term = search(values);
  if (term) {
    solved_.emplace(values, *term);
  }
  return term;
}

std::optional<Term> Solver::real(const std::vector<double>& values, DType dtype) {
  const auto is_whole = [](double v) { return std::abs(v) < kComfortable && v == std::floor(v); };
  if (std::ranges::all_of(values, is_whole)) {
    if (const auto term = integer(Column(values.begin(), values.end()))) {
      return make(Operation::multiply, {1.0}, *term);
    }
  }
  // What may stand above or below the line: 1, a known, a product of two, or one of those less 1.
  struct Part {
    Product product;
    int64_t addend = 0;
    Column values;
  };
  std::vector<Part> parts = {{.values = Column(probe_count_, 1)}};
  const auto add_part = [&](const Product& product) {
    for (const int64_t addend : {0, -1, 1}) {
      if (auto column = values_of(product); column && is_comfortable(*column)) {
        std::ranges::for_each(*column, [&](int64_t& value) { value += addend; });
        parts.push_back({product, addend, std::move(*column)});
      }
    }
  };
  for (size_t i = 0; i < knowns_.size(); ++i) {
    add_part({i});
  }
  for (size_t j = 0; j < std::min(knowns_.size(), kMostKnownsInTriples / 2); ++j) {
    for (size_t i = 0; i <= j; ++i) {
      add_part({i, j});
    }
  }
  const auto term_of = [&](const Part& part) {
    return part.product.empty() ? Term{1} : plus(known_for(part.product).term, part.addend);
  };
  const auto times = [&](double c, const Term& term) {
    return c == 1 ? term : make(Operation::multiply, {c}, term);
  };
  std::vector<double> ratios(probe_count_);
  for (const Part& above : parts) {
    for (const Part& below : parts) {
      for (size_t i = 0; i < probe_count_; ++i) {
        ratios[i] = static_cast<double>(above.values[i]) / below.values[i];
      }
      if (const auto form = form_for(values, ratios, dtype)) {
        const Term numerator = term_of(above);
        const Term ratio = make(Operation::divide, numerator, term_of(below));
        return times(form->outer, form->inner == 0
                                      ? ratio
                                      : make(Operation::square_root, times(form->inner, ratio)));
      }
    }
  }
  return {};
}

}  // namespace tenon::detail
