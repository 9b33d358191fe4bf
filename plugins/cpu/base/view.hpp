// A strided array that kernels can reshape and slice: an operand, or a piece of scratch memory.
#pragma once

#include <algorithm>
#include <initializer_list>

#include "base/call.hpp"
#include "base/dtypes.hpp"

namespace tenon_cpu {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

struct View {
  struct Dim {
    int64_t size;
    int64_t stride;  // in elements
  };

  std::byte* data;
  uint32_t dtype;
  int rank;
  Dim dims[TENON_MAX_RANK];

  View() = default;
  View(void* first, uint32_t type, std::initializer_list<Dim> list);
  View(const TenonTensor& tensor, std::byte* first);
  View(const TenonTensor& tensor) : View(tensor, data_of(tensor)) {}

  // The tensor's shape and strides, for `prepare`, which must not touch its buffer.
  static View layout_of(const TenonTensor& tensor) { return View(tensor, nullptr); }

  int64_t numel() const;
  bool is_contiguous() const;

  // The same shape, row-major in other memory.
  View contiguous_at(void* first, uint32_t type) const;
  View slice(int dim, int64_t start, int64_t size) const;
  View transposed(int a, int b) const;
  // Makes two dimensions of one, the first of size `outer`.
  View split(int dim, int64_t outer) const;
};

// For views of one shape: whether dtypes and strides agree.
bool same_layout(const View& a, const View& b);

// Copies between views of one shape that do not overlap, converting the dtype as `copy` does. Uses
// threads where they pay, and does not throw.
void copy(const View& target, const View& source);

// `source` itself if it is contiguous and of `dtype`, or else a copy in the call's workspace.
View contiguous(const TenonCall& call, const View& source, uint32_t dtype);

}  // namespace tenon_cpu
