// Formulas of the dims that give the numbers seen at some sizes, exactly.
#pragma once

#include "program/blueprint.hpp"

namespace tenon::detail {

/// By what share a real number that was rounded to `dtype` may differ from its formula's value.
inline double slack_of_reals(DType dtype) {
  return dtype == kFloat64 ? 0x1p-50 : (dtype == kFloat32 ? 0x1p-23 : 0);
}

/// It builds on the formulas that it has found so far, and prefers short ones. So it does best
/// when it is asked for sizes before it is asked for their products.
class Solver {
 public:
  /// A value at each probe.
  using Column = std::vector<int64_t>;

  explicit Solver(const std::vector<DimSizes>& probes);

  /// Makes `scale * dim + offset`, in the form that input_size reads.
  Term declare(const InputSize& size);
  /// A polynomial with rational coefficients of the dims, and of floor divisions by numbers.
  std::optional<Term> integer(const Column& values);
  /// An integer's formula, or c * a / b or its square root, rounded to `dtype`.
  std::optional<Term> real(const std::vector<double>& values, DType dtype);

  const std::vector<Expression>& expressions() const { return expressions_; }
  /// After how many consecutive sizes the floor divisions so far repeat themselves, or more
  /// if the probes leave one of them open.
  int64_t period() const { return period_; }

 private:
  struct Known {
    Term term;
    Column values;
    int64_t period = 1;
  };
  /// Of knowns, by their positions. The empty one is 1.
  using Product = std::vector<size_t>;

  Term make(Expression::Kind kind, const Term& a, const Term& b = {});
  Term scaled(int64_t factor, const Term& term);
  Term plus(const Term& term, int64_t addend);
  size_t remember(Known known);
  std::optional<Column> values_of(const Product& product) const;
  Known known_for(const Product& product);
  std::optional<Term> combination(const std::vector<Product>& basis, const Column& values);
  std::optional<Known> quotient_for(const Column& quotients);
  std::optional<Term> floor_division(const Column& values);
  std::optional<Term> multiple_of_a_quotient(const Column& values);
  std::optional<Term> polynomial(const Column& values);
  std::optional<Term> search(const Column& values);

  size_t dim_count_;
  size_t probe_count_;
  std::vector<Known> knowns_;
  std::map<Column, Term> solved_;
  std::vector<Expression> expressions_;
  int64_t period_ = 1;
};

}  // namespace tenon::detail
