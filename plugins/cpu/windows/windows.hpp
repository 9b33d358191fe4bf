// The windows that a pooling op slides over one plane of its input.
#pragma once

#include <array>
#include <vector>

#include "base/view.hpp"

namespace tenon_cpu {

// The part of a window, along one axis, that lies inside the input.
struct Span {
  int64_t first;
  int64_t count;
  int64_t padded_count;  // with the padding, for a window without dilation
};

// Depth, height and width; the axes that the op lacks have size 1.
struct Axis {
  int64_t size = 1;
  int64_t dilation = 1;
  std::vector<Span> spans = {{0, 1, 1}};
};

struct Window {
  Span front;
  Span top;
  Span left;
  int64_t corner;  // the position of its first element in the input
};

// All four pooling ops start with the same three attributes.
class Windows {
 public:
  Windows(const TenonCall& call, const DLTensor& x, const DLTensor& pooled) {
    const bool dilates = call.op == TENON_OP_MAX_POOL || call.op == TENON_OP_MAX_POOL_BACKWARD;
    for (int d = 2; d < x.ndim; ++d) {
      const auto attr = [&](int index) { return call.attrs[index].as.ints[d - 2]; };
      const int64_t kernel = attr(TENON_MAX_POOL_KERNEL);
      const int64_t padding = attr(TENON_MAX_POOL_PADDING);
      Axis& axis = axes_[d + 3 - x.ndim];
      axis.size = x.shape[d];
      axis.dilation = dilates ? attr(TENON_MAX_POOL_DILATION) : 1;
      axis.spans.resize(pooled.shape[d]);
      int64_t start = -padding;
      for (Span& span : axis.spans) {
        const int64_t skipped = start < 0 ? ceil_div(-start, axis.dilation) : 0;
        const int64_t reach = ceil_div(axis.size - start, axis.dilation);
        span = {start + skipped * axis.dilation, std::min(kernel, reach) - skipped,
                std::min(kernel, reach + padding)};
        start += attr(TENON_MAX_POOL_STRIDE);
      }
    }
  }

  int64_t plane_size() const { return axes_[0].size * axes_[1].size * axes_[2].size; }

  // The position after the last row that the window reaches.
  int64_t end_of_last_row(const Window& window) const {
    const int64_t layer = window.front.first + (window.front.count - 1) * axes_[0].dilation;
    const int64_t row = window.top.first + (window.top.count - 1) * axes_[1].dilation;
    return std::min((layer * axes_[1].size + row + 1) * axes_[2].size, plane_size());
  }

  // Rows of windows, counted through all layers.
  struct Rows {
    int64_t begin;
    int64_t end;
  };

  int64_t row_count() const { return std::ssize(axes_[0].spans) * std::ssize(axes_[1].spans); }

  // Calls `visit(index, window)` in row-major order.
  template <class Visit>
  HWY_INLINE void for_each(Rows rows, const Visit& visit) const {
    const int64_t height = std::ssize(axes_[1].spans);
    int64_t index = rows.begin * std::ssize(axes_[2].spans);
    int64_t layer = rows.begin / height;
    int64_t row = rows.begin % height;
    for (int64_t remaining = rows.end - rows.begin; remaining > 0; --remaining) {
      const Span front = axes_[0].spans[layer];
      const Span top = axes_[1].spans[row];
      const int64_t start = (front.first * axes_[1].size + top.first) * axes_[2].size;
      for (const Span left : axes_[2].spans) {
        visit(index++, Window{front, top, left, start + left.first});
      }
      if (++row == height) {
        row = 0;
        ++layer;
      }
    }
  }

  // Calls `visit(position)` for the window's elements, in row-major order.
  template <class Visit>
  HWY_INLINE void for_each_tap(const Window& window, const Visit& visit) const {
    const int64_t depth_step = axes_[0].dilation * axes_[1].size * axes_[2].size;
    const int64_t height_step = axes_[1].dilation * axes_[2].size;
    const int64_t width_step = axes_[2].dilation;
    for (int64_t i = 0; i < window.front.count; ++i) {
      for (int64_t j = 0; j < window.top.count; ++j) {
        int64_t position = window.corner + i * depth_step + j * height_step;
        for (int64_t k = 0; k < window.left.count; ++k, position += width_step) {
          visit(position);
        }
      }
    }
  }

 private:
  std::array<Axis, 3> axes_;
};

}  // namespace tenon_cpu
