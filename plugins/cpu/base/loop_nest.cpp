#include "base/loop_nest.hpp"

#include <algorithm>
#include <cstdlib>

namespace tenon_cpu {
namespace {

// A stride of 0 says nothing about memory order, so the next operand decides.
bool belongs_inside(const Loop& a, const Loop& b, int leader) {
  for (int k = 0; k < max_operands; ++k) {
    const int64_t stride_a = std::abs(a.strides[(leader + k) % max_operands]);
    const int64_t stride_b = std::abs(b.strides[(leader + k) % max_operands]);
    if (stride_a != 0 && stride_b != 0 && stride_a != stride_b) {
      return stride_a < stride_b;
    }
  }
  return false;
}

bool continues(const Loop& inner, const Loop& outer) {
  for (int i = 0; i < max_operands; ++i) {
    if (outer.strides[i] != inner.strides[i] * inner.size) {
      return false;
    }
  }
  return true;
}

}  // namespace

void LoopNest::simplify(int leader) {
  if (depth < 2) {
    return;
  }
  for (int d = 1; d < depth; ++d) {
    for (int e = d; e > 0 && belongs_inside(loops[e], loops[e - 1], leader); --e) {
      std::swap(loops[e], loops[e - 1]);
    }
  }
  int last = 0;
  for (int d = 1; d < depth; ++d) {
    if (continues(loops[last], loops[d])) {
      loops[last].size *= loops[d].size;
    } else {
      loops[++last] = loops[d];
    }
  }
  depth = last + 1;
}

Loop LoopNest::take(int index) {
  if (index >= depth) {
    return {1, {}};
  }
  const Loop loop = loops[index];
  std::copy(loops + index + 1, loops + depth, loops + index);
  --depth;
  return loop;
}

Cursor::Cursor(const LoopNest& nest, int64_t position) : nest_(nest) {
  for (int d = 0; d < nest.depth; ++d) {
    const Loop& loop = nest.loops[d];
    indices_[d] = 0;
    if (position != 0) {
      indices_[d] = position % loop.size;
      position /= loop.size;
      for (int i = 0; i < max_operands; ++i) {
        offsets_[i] += indices_[d] * loop.strides[i];
      }
    }
  }
}

}  // namespace tenon_cpu
