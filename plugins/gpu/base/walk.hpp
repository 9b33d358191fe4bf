// Packs of elements at any strides. The host cuts one dimension of some operands into packs and
// numbers them (a Walk); a thread then loads and stores its pack of each operand (a Cursor).
//
// If the first operand is contiguous along that dimension and aligned, a pack is `width` adjacent
// elements, which move in one instruction for every operand that allows it. Otherwise a pack takes
// every nth element, so that neighbouring threads still touch neighbouring elements.
#pragma once

#include "base/call.hpp"
#include "base/elements.hpp"
#include "base/packing.hpp"

namespace tenon::gpu {

template <int n>
struct Walk {
  using Tensors = const TenonTensor* const[n];

  Packing packing;
  WalkOperand operands[n];
  Offsets<n + 1> offsets;

  /// Over all the elements of operands of one shape, in the order of the first one's memory.
  Walk(Tensors& tensors, int width)
      : Walk(tensors, width, Layout(tensors, n), {.in_tiles = true}) {}

  Walk(Tensors& tensors, int width, Layout layout, const PackOptions& options)
      : packing(cut_into_packs(layout, tensors, width, options, operands)), offsets(layout) {}
};

template <int n, int width>
class Cursor {
 public:
  /// `item` is below the walk's items.
  GPU_FUNCTION Cursor(const Walk<n>& walk, int64_t item) : walk_(walk) {
    if (walk.packing.is_flat) {
#pragma unroll
      for (int i = 0; i <= n; ++i) {
        at_.at[i] = item * width;
      }
    } else {
      at_ = walk.offsets(item);
    }
    count_ = at_[n] < walk.packing.boundary ? walk.packing.before : walk.packing.after;
  }

  /// The elements in the pack: from 1 to `width`.
  GPU_FUNCTION int count() const { return count_; }

  /// The position of element `k` in the dimension that was cut. Past the count, that of the last.
  GPU_FUNCTION int64_t position(int k) const {
    return at_[n] + smaller(k, count_ - 1) * walk_.packing.column_step;
  }

  /// The offset of the pack's first element.
  GPU_FUNCTION int64_t offset(int operand) const { return at_[operand]; }

  /// Element `k` of the pack, which is below the count.
  template <class T>
  GPU_FUNCTION T* address(int operand, int k = 0) const {
    const WalkOperand& which = walk_.operands[operand];
    return static_cast<T*>(which.address) + (at_[operand] + k * which.step);
  }

  /// The pack that is `shift` elements on. Past the count it repeats its last element, so that
  /// arithmetic on the whole pack meets no value that the operand lacks.
  template <class T>
  GPU_FUNCTION Pack<T, width> load(int operand, int64_t shift = 0) const {
    using Result = Pack<T, width>;
    const WalkOperand& which = walk_.operands[operand];
    if (which.access == Access::scalar) {
      return Result::filled(bit_cast<T>(static_cast<Bits<sizeof(T)>>(which.step)));
    }
    const T* element = address<T>(operand) + shift;
    if (which.access == Access::packed && count_ == width) {
      return Result::load(element);
    }
    if (which.access == Access::repeated) {
      return Result::filled(*element);
    }
    Result pack{};
#pragma unroll
    for (int k = 0; k < width; ++k) {
      pack.put(k, *element);
      element += k + 1 < count_ ? which.step : 0;
    }
    return pack;
  }

  template <class T>
  GPU_FUNCTION void store(int operand, const Pack<T, width>& pack, int64_t shift = 0) const {
    const WalkOperand& which = walk_.operands[operand];
    T* const first = address<T>(operand) + shift;
    if (which.access == Access::packed && count_ == width) {
      pack.store(first);
      return;
    }
#pragma unroll
    for (int k = 0; k < width; ++k) {
      if (k < count_) {
        first[k * which.step] = pack.get(k);
      }
    }
  }

  /// Rounds `width` values to T, and stores them.
  template <class T, class From>
  GPU_FUNCTION void store_as(int operand, const From* values, int64_t shift = 0) const {
    store(operand, Pack<T, width>::narrowed(values), shift);
  }

 private:
  const Walk<n>& walk_;
  typename Offsets<n + 1>::Result at_;
  int count_;
};

}  // namespace tenon::gpu
