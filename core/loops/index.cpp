#include "loops/index.hpp"

#include <algorithm>

namespace tenon::detail::loops {

int64_t Index::coefficient(Var var) const {
  const auto term = std::ranges::find(terms_, var, &Term::first);
  return term == terms_.end() ? 0 : term->second;
}

void Index::add(Var var, int64_t coefficient) {
  if (coefficient == 0) {
    return;
  }
  const auto term = std::ranges::lower_bound(terms_, var, {}, &Term::first);
  if (term == terms_.end() || term->first != var) {
    terms_.insert(term, {var, coefficient});
  } else if (term->second == -coefficient) {
    terms_.erase(term);
  } else {
    term->second += coefficient;
  }
}

void Index::add(const Index& other, int64_t factor) {
  offset += other.offset * factor;
  for (const auto& [var, coefficient] : other.terms_) {
    add(var, coefficient * factor);
  }
}

void Index::substitute(Var var, const Index& value) {
  if (const int64_t factor = coefficient(var); factor != 0) {
    add(var, -factor);
    add(value, factor);
  }
}

Index operator+(Index a, const Index& b) {
  a.add(b);
  return a;
}

Index operator-(Index a, const Index& b) {
  a.add(b, -1);
  return a;
}

Index operator*(const Index& a, int64_t factor) {
  Index product;
  product.add(a, factor);
  return product;
}

}  // namespace tenon::detail::loops
