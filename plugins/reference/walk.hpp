// Visiting the elements of strided operands.
#pragma once

#include <array>
#include <initializer_list>

#include "element.hpp"

namespace tenon::reference {

// Moves through up to four operands together, in the row-major order of the first one's shape:
//
//   for (Walk walk({out, x}); !walk.done(); walk.next()) { walk[0].copy_from(walk[1]); }
//
// The dimensions in `held` stay at index 0, and the operands' sizes may differ there.
class Walk {
 public:
  explicit Walk(std::initializer_list<const TenonTensor*> operands,
                std::initializer_list<int> held = {}) {
    const DLTensor& first = (*operands.begin())->dl;
    rank_ = first.ndim;
    std::copy_n(first.shape, rank_, shape_.begin());
    for (const int dim : held) {
      shape_[dim] = 1;
    }
    for (const TenonTensor* operand : operands) {
      elements_[count_++] = Element(*operand);
    }
  }

  bool done() const { return done_; }
  const Element& operator[](int operand) const { return elements_[operand]; }

  void next() {
    for (int dim = rank_ - 1; dim >= 0; --dim) {
      if (index_[dim] + 1 < shape_[dim]) {
        return move(dim, 1);
      }
      move(dim, -index_[dim]);
    }
    done_ = true;
  }

 private:
  void move(int dim, int64_t steps) {
    index_[dim] += steps;
    for (int i = 0; i < count_; ++i) {
      elements_[i] = elements_[i].along(dim, steps);
    }
  }

  std::array<Element, 4> elements_;
  std::array<int64_t, TENON_MAX_RANK> shape_{};
  std::array<int64_t, TENON_MAX_RANK> index_{};
  int count_ = 0;
  int rank_ = 0;
  bool done_ = false;
};

}  // namespace tenon::reference
