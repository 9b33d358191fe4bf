// Two layouts share a byte exactly when  sum(step[i] * x[i]) = target  has a solution with
// 0 <= x[i] <= last[i]. That is hard in general, but real layouts collapse to a few terms.
#include "tensor/overlap.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "tensor/layout_overlap.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {
namespace {

constexpr int64_t kSearchBound = 1 << 20;

class Equation {
 public:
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

  static constexpr size_t kMaxTerms = 2 * kMaxRank + 2;
  std::array<Term, kMaxTerms> terms_;
  std::array<int64_t, kMaxTerms + 1> most_from_{};
  size_t count_ = 0;
  int64_t steps_taken_ = 0;
};

bool in_one_address_space(const TensorImpl& a, const TensorImpl& b) {
  if (a.storage.get() == b.storage.get()) {
    return true;
  }
  // Borrowed memory may be anyone's.
  return (a.storage->is_borrowed() || b.storage->is_borrowed()) &&
         a.device->is_host_addressable() && b.device->is_host_addressable();
}

/// Only differences between these mean anything.
int64_t position(const TensorImpl& tensor) {
  return static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.descriptor.dl.data) +
                              tensor.descriptor.dl.byte_offset);
}

}  // namespace

bool may_share_a_byte(const ElementLayout& a, const ElementLayout& b, int64_t distance) {
  // Counted in the smaller element: up from the lowest unit of a, and down from the highest of b.
  const int64_t unit = std::min(a.element_size, b.element_size);
  Equation equation;
  for (const ElementLayout* layout : {&a, &b}) {
    const int64_t width = layout->element_size / unit;
    equation.add(1, width - 1);
    for (size_t d = 0; d < layout->sizes.size(); ++d) {
      if (layout->sizes[d] > 1) {
        equation.add(layout->strides[d] * width, layout->sizes[d] - 1);
      }
    }
  }
  const int64_t lowest = reach(a.sizes, a.strides).low * a.element_size;
  const int64_t end = distance + (reach(b.sizes, b.strides).high + 1) * b.element_size;
  return equation.may_reach((end - lowest) / unit - 1);
}

Overlap overlap(const Tensor& a, const Tensor& b) {
  const TensorImpl& x = impl(a);
  const TensorImpl& y = impl(b);
  if (x.numel == 0 || y.numel == 0 || !in_one_address_space(x, y)) {
    return Overlap::none;
  }
  const auto distance =
      static_cast<int64_t>(static_cast<uint64_t>(position(y)) - static_cast<uint64_t>(position(x)));
  if (distance == 0 && x.dtype == y.dtype && x.shape() == y.shape() &&
      same_strides(x.shape(), x.steps(), y.steps())) {
    return Overlap::identical;
  }
  return may_share_a_byte({a.sizes(), a.strides(), a.element_size()},
                          {b.sizes(), b.strides(), b.element_size()}, distance)
             ? Overlap::partial
             : Overlap::none;
}

std::optional<int64_t> self_overlap(const Tensor& tensor) {
  if (tensor.is_contiguous()) {
    return std::nullopt;
  }
  const IntArrayRef sizes = tensor.sizes();
  const IntArrayRef strides = tensor.strides();
  const Dims order = memory_order(sizes, strides);
  // Does a step of 1 or more in one dimension cancel against steps, either way, in finer ones?
  Equation finer;
  int64_t finer_reach = 0;
  for (size_t i = order.size(); i-- > 0;) {
    const int64_t dim = order[i];
    if (sizes[dim] == 1) {
      continue;
    }
    const int64_t step = std::abs(strides[dim]);
    if (step <= finer_reach) {
      Equation equation = finer;
      equation.add(step, sizes[dim] - 2);
      if (step == 0 || equation.may_reach(finer_reach - step)) {
        return dim;
      }
    }
    finer.add(step, 2 * (sizes[dim] - 1));
    finer_reach += step * (sizes[dim] - 1);
  }
  return std::nullopt;
}

}  // namespace tenon::detail
