// Whether  sum(|step[i]| * x[i]) = target  has a solution with 0 <= x[i] <= last[i].
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <tenon/shape.hpp>

namespace tenon::detail {

class Equation {
 public:
  static constexpr size_t kMaxTerms = 2 * kMaxRank + 2;

  void add(int64_t step, int64_t last) {
    if (step != 0 && last > 0) {
      terms_[count_++] = {std::abs(step), last};
    }
  }

  /// True also if the search runs past its bound.
  bool may_reach(int64_t target) {
    merge();
    for (size_t i = count_; i-- > 0;) {
      most_from_[i] = most_from_[i + 1] + terms_[i].step * terms_[i].last;
    }
    return search(0, target);
  }

 private:
  struct Term {
    int64_t step;
    int64_t last;
  };

  /// Folds a term into a finer one that covers the gaps between its steps. Leaves the coarsest
  /// first.
  void merge() {
    const auto terms = std::span(terms_).first(count_);
    std::ranges::sort(terms, {}, &Term::step);
    count_ = 0;
    for (const Term term : terms) {
      const auto kept = terms.first(count_);
      const auto finer = std::ranges::find_if(kept, [&](const Term& candidate) {
        return term.step % candidate.step == 0 && term.step / candidate.step <= candidate.last + 1;
      });
      if (finer != kept.end()) {
        finer->last += term.step / finer->step * term.last;
      } else {
        terms[count_++] = term;
      }
    }
    std::ranges::reverse(terms.first(count_));
  }

  bool search(size_t first, int64_t target) {
    if (target < 0 || target > most_from_[first]) {
      return false;
    }
    // The terms up to any point add up to a multiple of their common divisor, and those after it
    // must make up the remainder.
    int64_t divisor = 0;
    for (size_t i = first; i < count_; ++i) {
      divisor = std::gcd(divisor, terms_[i].step);
      if (target % divisor > most_from_[i + 1]) {
        return false;
      }
    }
    if (first + 1 >= count_) {
      return true;
    }
    const auto [step, last] = terms_[first];
    for (int64_t x = std::min(last, target / step);
         x >= 0 && target - x * step <= most_from_[first + 1]; --x) {
      if (++steps_taken_ > kSearchBound || search(first + 1, target - x * step)) {
        return true;
      }
    }
    return false;
  }

  static constexpr int64_t kSearchBound = 1 << 20;
  std::array<Term, kMaxTerms> terms_;
  std::array<int64_t, kMaxTerms + 1> most_from_{};
  size_t count_ = 0;
  int64_t steps_taken_ = 0;
};

}  // namespace tenon::detail
