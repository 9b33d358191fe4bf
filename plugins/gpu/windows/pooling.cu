// Max and average pooling, and their gradients. A thread makes one position of the output for a
// pack of channels. The gradients gather from the windows that hold it, and so need no atomics.
#include "base/launch.hpp"
#include "base/view.hpp"
#include "base/walk.hpp"

namespace tenon::gpu {
namespace {

constexpr int kAxes = 3;
constexpr int kChannels = 4;

/// kIndices is an output of max_pool, an input of its backward op, and otherwise absent.
enum { kOut, kIndices, kSource, kPosition, kOperands = kPosition + kAxes };

using PoolCursor = Cursor<kOperands, kChannels>;

/// A spatial dimension. With fewer than three, the first are left as they are here.
struct Axis {
  int64_t size = 1;  ///< of x
  int64_t windows = 1;
  int64_t kernel = 1;
  int64_t padding = 0;
  Divider<> stride;
  Divider<> dilation;
  int64_t source_stride = 0;
  int64_t indices_stride = 0;

  GPU_FUNCTION int64_t start(int64_t window) const { return window * stride.divisor - padding; }
};

struct Point {
  int64_t at[kAxes];
};

struct Pooling {
  Walk<kOperands> walk;
  Axis axes[kAxes];
  bool count_padding;
  int64_t divisor;

  GPU_FUNCTION static Point point_of(const PoolCursor& cursor) {
    return {{cursor.offset(kPosition), cursor.offset(kPosition + 1), cursor.offset(kPosition + 2)}};
  }

  GPU_FUNCTION int64_t row_major(const Point& point) const {
    return (point.at[0] * axes[1].size + point.at[1]) * axes[2].size + point.at[2];
  }

  GPU_FUNCTION int64_t in_source(const Point& point) const {
    return point.at[0] * axes[0].source_stride + point.at[1] * axes[1].source_stride +
           point.at[2] * axes[2].source_stride;
  }

  GPU_FUNCTION int64_t in_indices(const Point& point) const {
    return point.at[0] * axes[0].indices_stride + point.at[1] * axes[1].indices_stride +
           point.at[2] * axes[2].indices_stride;
  }

  /// Calls `body(point)` for the elements of x in a window, in row-major order.
  template <class Body>
  GPU_FUNCTION void for_each_element(const Point& window, Body body) const {
    Point first;
    Point end;
#pragma unroll
    for (int d = 0; d < kAxes; ++d) {
      const Axis& axis = axes[d];
      const int64_t start = axis.start(window.at[d]);
      const int64_t apart = axis.dilation.divisor;
      first.at[d] = start >= 0 ? start : start + axis.dilation.quotient(apart - 1 - start) * apart;
      end.at[d] = smaller(start + (axis.kernel - 1) * apart + 1, axis.size);
    }
#pragma unroll 1
    for (int64_t i = first.at[0]; i < end.at[0]; i += axes[0].dilation.divisor) {
#pragma unroll 1
      for (int64_t j = first.at[1]; j < end.at[1]; j += axes[1].dilation.divisor) {
#pragma unroll 1
        for (int64_t k = first.at[2]; k < end.at[2]; k += axes[2].dilation.divisor) {
          body(Point{{i, j, k}});
        }
      }
    }
  }

  /// Calls `body(window)` for the windows that hold an element of x.
  template <class Body>
  GPU_FUNCTION void for_each_window(const Point& element, Body body) const {
    Point first;
    Point end;
#pragma unroll
    for (int d = 0; d < kAxes; ++d) {
      const Axis& axis = axes[d];
      const int64_t padded = element.at[d] + axis.padding;
      const int64_t beyond = padded - (axis.kernel - 1) * axis.dilation.divisor;
      first.at[d] = beyond > 0 ? axis.stride.quotient(beyond - 1) + 1 : 0;
      end.at[d] = smaller(axis.stride.quotient(padded) + 1, axis.windows);
    }
    const auto meets = [&](int d, int64_t window) {
      int64_t inside = element.at[d] - axes[d].start(window);
      return axes[d].dilation.divisor == 1 || axes[d].dilation.split(inside) == 0;
    };
#pragma unroll 1
    for (int64_t i = first.at[0]; i < end.at[0]; ++i) {
#pragma unroll 1
      for (int64_t j = first.at[1]; j < end.at[1]; ++j) {
#pragma unroll 1
        for (int64_t k = first.at[2]; k < end.at[2]; ++k) {
          if (meets(0, i) && meets(1, j) && meets(2, k)) {
            body(Point{{i, j, k}});
          }
        }
      }
    }
  }

  /// What avg_pool divides a window's sum by.
  template <class W>
  GPU_FUNCTION W divisor_of(const Point& window) const {
    W count = 1;
#pragma unroll
    for (int d = 0; d < kAxes; ++d) {
      const Axis& axis = axes[d];
      const int64_t margin = count_padding ? axis.padding : 0;
      const int64_t start = axis.start(window.at[d]);
      count *=
          static_cast<W>(smaller(start + axis.kernel, axis.size + margin) - larger(start, -margin));
    }
    return divisor != 0 ? static_cast<W>(divisor) : count;
  }
};

template <class T>
__global__ void __launch_bounds__(kBlock) max_kernel(const Pooling pooling) {
  if (own_item() >= pooling.walk.packing.items) {
    return;
  }
  const PoolCursor cursor(pooling.walk, own_item());
  Wide<T> best[kChannels] = {};
  int64_t positions[kChannels] = {};
  bool is_first = true;
  pooling.for_each_element(Pooling::point_of(cursor), [&](const Point& element) {
    const auto pack = cursor.load<T>(kSource, pooling.in_source(element));
    const int64_t position = pooling.row_major(element);
#pragma unroll
    for (int k = 0; k < kChannels; ++k) {
      // NaN is greatest.
      if (const Wide<T> value = widen(pack.get(k));
          // NOLINTNEXTLINE(misc-redundant-expression): it tests for NaN
          is_first || (!(value <= best[k]) && best[k] == best[k])) {
        best[k] = value;
        positions[k] = position;
      }
    }
    is_first = false;
  });
  cursor.store_as<T>(kOut, best);
  cursor.store_as<int64_t>(kIndices, positions);
}

template <class T>
__global__ void __launch_bounds__(kBlock) max_backward_kernel(const Pooling pooling) {
  if (own_item() >= pooling.walk.packing.items) {
    return;
  }
  const PoolCursor cursor(pooling.walk, own_item());
  const Point element = Pooling::point_of(cursor);
  const int64_t position = pooling.row_major(element);
  Wide<T> sums[kChannels] = {};
  pooling.for_each_window(element, [&](const Point& window) {
    const auto indices = cursor.load<int64_t>(kIndices, pooling.in_indices(window));
    const auto grads = cursor.load<T>(kSource, pooling.in_source(window));
#pragma unroll
    for (int k = 0; k < kChannels; ++k) {
      sums[k] += indices.get(k) == position ? widen(grads.get(k)) : 0;
    }
  });
  cursor.store_as<T>(kOut, sums);
}

template <class T>
__global__ void __launch_bounds__(kBlock) average_kernel(const Pooling pooling) {
  if (own_item() >= pooling.walk.packing.items) {
    return;
  }
  const PoolCursor cursor(pooling.walk, own_item());
  const Point window = Pooling::point_of(cursor);
  Wide<T> sums[kChannels] = {};
  pooling.for_each_element(window, [&](const Point& element) {
    const auto pack = cursor.load<T>(kSource, pooling.in_source(element));
#pragma unroll
    for (int k = 0; k < kChannels; ++k) {
      sums[k] += widen(pack.get(k));
    }
  });
  const auto divisor = pooling.divisor_of<Wide<T>>(window);
#pragma unroll
  for (Wide<T>& sum : sums) {
    sum /= divisor;
  }
  cursor.store_as<T>(kOut, sums);
}

template <class T>
__global__ void __launch_bounds__(kBlock) average_backward_kernel(const Pooling pooling) {
  if (own_item() >= pooling.walk.packing.items) {
    return;
  }
  const PoolCursor cursor(pooling.walk, own_item());
  Wide<T> sums[kChannels] = {};
  pooling.for_each_window(Pooling::point_of(cursor), [&](const Point& window) {
    const auto grads = cursor.load<T>(kSource, pooling.in_source(window));
    const Wide<T> share = 1 / pooling.divisor_of<Wide<T>>(window);
#pragma unroll
    for (int k = 0; k < kChannels; ++k) {
      sums[k] += widen(grads.get(k)) * share;
    }
  });
  cursor.store_as<T>(kOut, sums);
}

/// An operand at the start of each of its planes.
struct Planes : View {
  explicit Planes(const TenonTensor* tensor) : View(tensor) {
    for (int d = 2; d < dl.ndim; ++d) {
      strides[d] = 0;
    }
  }
};

/// The first dimension that is only batch and channels, which is added if both have size 1.
int channel_dimension(Layout& layout) {
  for (int d = 0; d < layout.rank; ++d) {
    const int64_t* positions = layout.dims[d].strides + kPosition;
    if (positions[0] == 0 && positions[1] == 0 && positions[2] == 0) {
      return d;
    }
  }
  layout.insert(layout.rank, {1, {}});
  return layout.rank - 1;
}

/// The four ops start with the same attributes.
Pooling describe(const TenonCall& call, bool is_max, bool is_backward) {
  const TenonTensor* out = call.outputs[0];
  const TenonTensor* source = call.inputs[0];
  const TenonTensor* read_indices = is_max && is_backward ? call.inputs[1] : source;
  const int spatial = out->dl.ndim - 2;

  Axis axes[kAxes];
  uint32_t unaligned = 0;
  for (int i = 0; i < spatial; ++i) {
    Axis& axis = axes[kAxes - spatial + i];
    axis = {.size = (is_backward ? out : source)->dl.shape[2 + i],
            .windows = (is_backward ? source : out)->dl.shape[2 + i],
            .kernel = call.attrs[TENON_MAX_POOL_KERNEL].as.ints[i],
            .padding = call.attrs[TENON_MAX_POOL_PADDING].as.ints[i],
            .stride = Divider<>(call.attrs[TENON_MAX_POOL_STRIDE].as.ints[i]),
            .dilation = Divider<>(is_max ? call.attrs[TENON_MAX_POOL_DILATION].as.ints[i] : 1),
            .source_stride = source->dl.strides[2 + i],
            .indices_stride = read_indices->dl.strides[2 + i]};
    if (source->dl.shape[2 + i] > 1) {
      unaligned |= unaligned_if(kSource, axis.source_stride, kChannels) |
                   (is_backward ? unaligned_if(kIndices, axis.indices_stride, kChannels) : 0);
    }
  }

  const Planes source_planes(source);
  const Planes index_planes(read_indices);
  const auto dim_of = [&](int axis) { return axis < kAxes - spatial ? -1 : axis + spatial - 1; };
  const Coordinate positions[] = {{out, dim_of(0)}, {out, dim_of(1)}, {out, dim_of(2)}};
  const TenonTensor* indices = !is_max ? nullptr : is_backward ? &index_planes : call.outputs[1];
  const TenonTensor* const tensors[] = {out,           indices,       &source_planes,
                                        &positions[0], &positions[1], &positions[2]};
  Layout layout(tensors, kOperands);
  const int dim = channel_dimension(layout);
  return {.walk = {tensors, kChannels, layout, {.dim = dim, .unaligned = unaligned}},
          .axes = {axes[0], axes[1], axes[2]},
          .count_padding = !is_max && call.attrs[TENON_AVG_POOL_COUNT_PADDING].as.i != 0,
          .divisor = is_max ? 0 : call.attrs[TENON_AVG_POOL_DIVISOR].as.i};
}

void pool(const TenonCall& call) {
  const bool is_max = call.op == TENON_OP_MAX_POOL || call.op == TENON_OP_MAX_POOL_BACKWARD;
  const bool is_backward = call.op != TENON_OP_MAX_POOL && call.op != TENON_OP_AVG_POOL;
  const Pooling pooling = describe(call, is_max, is_backward);
  dispatch<kFloats>(call.dtype, [&]<class T>(T) {
    const auto kernel = is_max ? (is_backward ? max_backward_kernel<T> : max_kernel<T>)
                               : (is_backward ? average_backward_kernel<T> : average_kernel<T>);
    launch(call, kernel, thread_for_each(pooling.walk.packing.items), pooling);
  });
}

const Registration entries = {
    strided<pool>(TENON_OP_MAX_POOL, kFloats),
    strided<pool>(TENON_OP_MAX_POOL_BACKWARD, kFloats),
    strided<pool>(TENON_OP_AVG_POOL, kFloats),
    strided<pool>(TENON_OP_AVG_POOL_BACKWARD, kFloats),
};

}  // namespace
}  // namespace tenon::gpu
