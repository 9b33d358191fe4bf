// Optional C++ helper: operands that outlive their call, and loops over any strides.
#pragma once

#include <tenon/plugin.h>

#include <algorithm>
#include <array>
#include <tenon/sdk/dtypes.hpp>

namespace tenon::sdk {

/// `size` elements that are `stride` apart. Offsets and strides count elements.
struct Line {
  void* buffer;
  uint32_t dtype;
  int64_t offset;
  int64_t stride;
  int64_t size;

  Line part(int64_t first, int64_t count) const {
    return {buffer, dtype, offset + first * stride, stride, count};
  }

  /// Where `buffer` is an address, and T the dtype's type.
  template <class T>
  T& at(int64_t i) const {
    return static_cast<T*>(buffer)[offset + i * stride];
  }
};

/// A copy of an operand's descriptor, which queued work can keep.
struct View {
  void* buffer = nullptr;
  uint32_t dtype = 0;
  int32_t rank = 0;
  int64_t offset = 0;
  std::array<int64_t, TENON_MAX_RANK> shape{};
  std::array<int64_t, TENON_MAX_RANK> strides{};

  static View of(const TenonTensor& tensor) {
    View view{tensor.dl.data, tensor.dtype, tensor.dl.ndim,
              static_cast<int64_t>(tensor.dl.byte_offset) / element_size(tensor.dtype)};
    std::copy_n(tensor.dl.shape, view.rank, view.shape.begin());
    std::copy_n(tensor.dl.strides, view.rank, view.strides.begin());
    return view;
  }

  /// The product of the sizes from dimension `first` on.
  int64_t numel(int first = 0) const {
    int64_t count = 1;
    for (int d = first; d < rank; ++d) {
      count *= shape[d];
    }
    return count;
  }

  /// All of a contiguous operand.
  Line flat() const { return {buffer, dtype, offset, 1, numel()}; }
};

/// Calls `body(lines)` for each index in the dimensions other than `dim`, with every view's line
/// along `dim`. The views have one shape, except at `dim`.
template <size_t count, class Body>
void for_each_line(const std::array<View, count>& views, int dim, Body body) {
  std::array<Line, count> lines{};
  for (size_t i = 0; i < count; ++i) {
    const View& view = views[i];
    lines[i] = {view.buffer, view.dtype, view.offset, view.strides[dim], view.shape[dim]};
  }
  std::array<int64_t, TENON_MAX_RANK> index{};
  for (int d = 0; d >= 0;) {
    body(lines);
    for (d = views[0].rank - 1; d >= 0; --d) {
      if (d == dim) {
        continue;
      }
      const int64_t steps = index[d] + 1 < views[0].shape[d] ? 1 : -index[d];
      index[d] += steps;
      for (size_t i = 0; i < count; ++i) {
        lines[i].offset += steps * views[i].strides[d];
      }
      if (steps == 1) {
        break;
      }
    }
  }
}

/// Covers views of one shape in row-major order, with lines as long as their strides allow, up to
/// `longest` elements. This is the loop of an elementwise op.
template <size_t count, class Body>
void for_each_run(std::array<View, count> views, int64_t longest, Body body) {
  int last = 0;
  for (int d = 1; d < views[0].rank; ++d) {
    const int64_t size = views[0].shape[d];
    if (size == 1) {
      continue;
    }
    const bool merges = std::all_of(views.begin(), views.end(), [&](const View& view) {
      return view.shape[last] == 1 || view.strides[last] == view.strides[d] * size;
    });
    last += merges ? 0 : 1;
    for (View& view : views) {
      view.shape[last] = merges ? view.shape[last] * size : size;
      view.strides[last] = view.strides[d];
    }
  }
  views[0].rank = last + 1;
  for_each_line(views, last, [&](const std::array<Line, count>& lines) {
    for (int64_t first = 0; first < lines[0].size; first += longest) {
      std::array<Line, count> parts{};
      for (size_t i = 0; i < count; ++i) {
        parts[i] = lines[i].part(first, std::min(longest, lines[0].size - first));
      }
      body(parts);
    }
  });
}

}  // namespace tenon::sdk
