// max_pool. Each lane holds a plane of its own, so one loop serves every window shape and layout:
// a group of planes is copied to channels-last scratch memory, and the results are copied back.
#include "base/loop_nest.hpp"
#include "base/threads.hpp"
#include "base/view.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "windows/pooling.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// The part of a window, along one axis, that lies inside the input.
struct Span {
  int64_t first;
  int64_t count;
};

// Depth, height and width; the axes that the op lacks have size 1.
struct Axis {
  int64_t size = 1;
  int64_t dilation = 1;
  std::vector<Span> spans = {{0, 1}};
};
using Axes = std::array<Axis, 3>;

Axes axes_of(const TenonCall& call) {
  const DLTensor& x = call.inputs[0]->dl;
  Axes axes;
  for (int d = 2; d < x.ndim; ++d) {
    const auto attr = [&](int index) { return call.attrs[index].as.ints[d - 2]; };
    Axis& axis = axes[d + 3 - x.ndim];
    axis.size = x.shape[d];
    axis.dilation = attr(TENON_MAX_POOL_DILATION);
    axis.spans.resize(call.outputs[0]->dl.shape[d]);
    int64_t start = -attr(TENON_MAX_POOL_PADDING);
    for (Span& span : axis.spans) {
      const int64_t skipped = start < 0 ? ceil_div(-start, axis.dilation) : 0;
      const int64_t reach = ceil_div(axis.size - start, axis.dilation);
      span = {start + skipped * axis.dilation,
              std::min(attr(TENON_MAX_POOL_KERNEL), reach) - skipped};
      start += attr(TENON_MAX_POOL_STRIDE);
    }
  }
  return axes;
}

// Every array is [position, plane], and is read and written in whole vectors.
template <class T, class Index>
void pool_planes(const Axes& axes, int64_t planes, const T* x, T* values, Index* indices) {
  const Tag<T> d;
  const Tag<Index> index_tag;
  const auto& [depth, height, width] = axes;
  const int64_t depth_step = depth.dilation * height.size * width.size;
  const int64_t height_step = height.dilation * width.size;
  const int64_t width_step = width.dilation;
  for (const Span front : depth.spans) {
    for (const Span top : height.spans) {
      for (const Span left : width.spans) {
        const int64_t corner = (front.first * height.size + top.first) * width.size + left.first;
        auto best = load(d, x + corner * planes);
        auto where = Set(index_tag, static_cast<Index>(corner));
        for (int64_t i = 0; i < front.count; ++i) {
          for (int64_t j = 0; j < top.count; ++j) {
            int64_t position = corner + i * depth_step + j * height_step;
            for (int64_t k = 0; k < left.count; ++k, position += width_step) {
              const auto v = load(d, x + position * planes);
              const auto better = beats(v, best);
              best = IfThenElse(better, v, best);
              where = IfThenElse(RebindMask(index_tag, better),
                                 Set(index_tag, static_cast<Index>(position)), where);
            }
          }
        }
        store(best, values);
        store(where, indices);
        values += planes;
        indices += planes;
      }
    }
  }
}

// The planes from `offset` on, as [plane, spatial dimensions...].
View planes_of(const View& images, int64_t offset, View::Dim planes) {
  View view(images.data + offset * size_of(images.dtype), images.dtype, {planes});
  view.rank = images.rank - 1;
  std::copy(images.dims + 2, images.dims + images.rank, view.dims + 1);
  return view;
}

View interleaved(const View& planes, void* data, uint32_t dtype) {
  View view = planes.contiguous_at(data, dtype);
  for (int d = 1; d < view.rank; ++d) {
    view.dims[d].stride *= view.dims[0].size;
  }
  view.dims[0].stride = 1;
  return view;
}

template <class T, class Index>
void max_pool(const TenonCall& call, int64_t input_size) {
  const View operands[] = {*call.inputs[0], *call.outputs[0], *call.outputs[1]};
  const Axes axes = axes_of(call);
  LoopNest rest;
  for (const int d : {1, 0}) {
    rest.wrap(
        {operands[0].dims[d].size,
         {operands[0].dims[d].stride, operands[1].dims[d].stride, operands[2].dims[d].stride}});
  }
  rest.simplify(0);
  const int64_t output_size = operands[1].numel() / rest.count();
  const Loop planes = rest.take(0);
  const LoopNest groups{2, {stepped(planes, lanes<T>), rest.take(0)}};

  // A narrow group's last vector runs past its end, so each array has a spare one.
  const int64_t width = std::min(planes.size, lanes<T>);
  const int64_t input_room = round_up(input_size * width, lanes<T>) + lanes<T>;
  const int64_t output_room = round_up(output_size * width, lanes<T>) + lanes<T>;
  const int threads = threads_for(groups.count(), 3 * operands[0].numel());
  const Scratch scratch(call, threads, (input_room + 2 * output_room) * sizeof(T));

  parallel_for(threads, groups.count(), [&](int thread, int64_t begin, int64_t end) {
    T* x = scratch.of<T>(thread);
    T* values = x + input_room;
    Index* indices = reinterpret_cast<Index*>(values + output_room);
    Cursor cursor(groups, begin);
    for (int64_t group = begin; group < end; ++group, cursor.advance()) {
      const int64_t count = std::min(lanes<T>, planes.size - cursor.index(0) * lanes<T>);
      const auto part = [&](int i) {
        return planes_of(operands[i], cursor.offsets()[i], {count, planes.strides[i]});
      };
      copy(interleaved(part(0), x, dtype_of<T>), part(0));
      pool_planes(axes, count, x, values, indices);
      copy(part(1), interleaved(part(1), values, dtype_of<T>));
      copy(part(2), interleaved(part(2), indices, dtype_of<Index>));
    }
  });
}

void run_max_pool(const TenonCall& call) {
  const TenonTensor& x = *call.inputs[0];
  const int64_t plane_size = tenon_numel(&x) / (x.dl.shape[0] * x.dl.shape[1]);
  if (call.dtype == TENON_FLOAT64 || plane_size > INT32_MAX) {
    max_pool<double, int64_t>(call, plane_size);
  } else {
    max_pool<float, int32_t>(call, plane_size);
  }
}

}  // namespace

void add_pooling_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_MAX_POOL, floats, guarded<run_max_pool>);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_pooling_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_pooling_kernels)(kernels);
}
#endif
