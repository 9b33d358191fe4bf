#include "base/launch.hpp"
#include "base/view.hpp"
#include "base/walk.hpp"

namespace tenon::gpu {
namespace {

enum { kOut, kIndex, kSource };

/// `size` and `stride` are those of x at the gathered dimension.
template <class T>
__global__ void __launch_bounds__(kBlock)
    gather_kernel(const Walk<3> walk, int64_t size, int64_t stride, const Reporter reporter) {
  if (own_item() >= walk.packing.items) {
    return;
  }
  const Cursor<3, kWidth<T>> cursor(walk, own_item());
  Pack<T, kWidth<T>> found{};
  if (walk.operands[kIndex].access == Access::repeated) {
    // An embedding: one index takes a whole row.
    const int64_t index = *cursor.template address<int64_t>(kIndex);
    if (!reporter.admits(index, size)) {
      return;
    }
    found = cursor.template load<T>(kSource, index * stride);
  } else {
    const auto indices = cursor.template load<int64_t>(kIndex);
    int64_t worst = 0;
#pragma unroll
    for (int k = 0; k < kWidth<T>; ++k) {
      worst = static_cast<int64_t>(larger<uint64_t>(worst, indices.get(k)));
    }
    if (!reporter.admits(worst, size)) {
      return;
    }
#pragma unroll
    for (int k = 0; k < kWidth<T>; ++k) {
      const T* line = cursor.template address<T>(kSource, smaller(k, cursor.count() - 1));
      found.put(k, line[indices.get(k) * stride]);
    }
  }
  Wide<T> values[kWidth<T>];
  found.widen_into(values);
  cursor.template store_as<T>(kOut, values);
}

void gather(const TenonCall& call) {
  const int dim = static_cast<int>(call.attrs[TENON_GATHER_DIM].as.i);
  const DLTensor& x = call.inputs[0]->dl;
  const View starts(call.inputs[0], dim);
  const TenonTensor* const tensors[] = {call.outputs[0], call.inputs[1], &starts};
  dispatch_moved(call.outputs[0], [&]<class T>(T) {
    const Walk<3> walk(tensors, kWidth<T>, Layout(tensors, 3),
                       {.unaligned = unaligned_if(kSource, x.strides[dim], kWidth<T>)});
    launch(call, gather_kernel<T>, thread_for_each(walk.packing.items), walk, x.shape[dim],
           x.strides[dim], Reporter(call));
  });
}

const Registration entries = {strided<gather>(TENON_OP_GATHER, kAll)};

}  // namespace
}  // namespace tenon::gpu
