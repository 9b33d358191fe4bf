// Loops that walk several operands in step.
#pragma once

#include <array>
#include <cstdint>

#include "base/call.hpp"

namespace tenon_cpu {

constexpr int max_operands = 4;

// One number of elements for each operand.
using Offsets = std::array<int64_t, max_operands>;

struct Loop {
  int64_t size;
  Offsets strides;
};

struct LoopNest {
  int depth = 0;
  Loop loops[TENON_MAX_RANK + 2];  // the innermost first

  // Adds a loop around the others, unless it runs only once.
  void wrap(const Loop& loop) {
    if (loop.size != 1) {
      loops[depth++] = loop;
    }
  }

  // Orders the loops so that `leader` is walked as nearly in memory order as it can be, and merges
  // those that every operand allows.
  void simplify(int leader);

  // Removes a loop and returns it; one that runs once if there is none.
  Loop take(int index);

  int64_t count() const {
    int64_t product = 1;
    for (int d = 0; d < depth; ++d) {
      product *= loops[d].size;
    }
    return product;
  }
};

// A position in a nest.
class Cursor {
 public:
  Cursor(const LoopNest& nest, int64_t position);

  const Offsets& offsets() const { return offsets_; }
  int64_t index(int loop) const { return indices_[loop]; }

  // Past the last position comes the first.
  void advance() {
    for (int d = 0; d < nest_.depth; ++d) {
      const Loop& loop = nest_.loops[d];
      const bool wraps = ++indices_[d] == loop.size;
      for (int i = 0; i < max_operands; ++i) {
        offsets_[i] += wraps ? (1 - loop.size) * loop.strides[i] : loop.strides[i];
      }
      if (!wraps) {
        return;
      }
      indices_[d] = 0;
    }
  }

 private:
  const LoopNest& nest_;
  Offsets offsets_{};
  int64_t indices_[TENON_MAX_RANK + 2];
};

// The loop over `size` items in steps of `step`.
inline Loop stepped(const Loop& loop, int64_t step) {
  Loop result{loop.size <= step ? 1 : (loop.size + step - 1) / step, loop.strides};
  for (int64_t& stride : result.strides) {
    stride *= step;
  }
  return result;
}

}  // namespace tenon_cpu
