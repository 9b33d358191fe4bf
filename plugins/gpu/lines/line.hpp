// The elements along one dimension, a pack at a time.
#pragma once

#include <cstdlib>

#include "base/call.hpp"
#include "base/elements.hpp"
#include "base/offsets.hpp"

namespace tenon::gpu {

template <class Raw>
GPU_CALLED_FUNCTION Pack<Raw, kWidth<Raw>> load_singly(const Raw* first, int64_t stride,
                                                       int64_t length, int64_t start) {
  Pack<Raw, kWidth<Raw>> pack{};
#pragma unroll
  for (int k = 0; k < kWidth<Raw>; ++k) {
    if (static_cast<uint64_t>(start + k) < static_cast<uint64_t>(length)) {
      pack.put(k, first[(start + k) * stride]);
    }
  }
  return pack;
}

template <class Raw>
GPU_CALLED_FUNCTION void store_singly(Raw* first, int64_t stride, int64_t length, int64_t start,
                                      Pack<Raw, kWidth<Raw>> pack) {
#pragma unroll
  for (int k = 0; k < kWidth<Raw>; ++k) {
    if (static_cast<uint64_t>(start + k) < static_cast<uint64_t>(length)) {
      first[(start + k) * stride] = pack.get(k);
    }
  }
}

/// A pack is named by the position where it starts, and may reach past either end of the line.
/// Packs that start at multiples of kWidth<T>, less `shift()`, move in one instruction.
template <class T>
struct Line {
  using Piece = Pack<T, kWidth<T>>;
  using Raw = Bits<sizeof(T)>;

  T* first;
  int64_t stride;
  int64_t length;

  GPU_FUNCTION int shift() const { return stride == 1 ? misalignment(0) : 0; }

  GPU_FUNCTION bool holds_all(int64_t start) const {
    return start >= 0 && start <= length - kWidth<T>;
  }

  /// Zeros stand for what is outside the line.
  GPU_FUNCTION Piece load(int64_t start) const {
    if (is_packed(start)) {
      return Piece::load(first + start);
    }
    return bit_cast<Piece>(load_singly(reinterpret_cast<Raw*>(first), stride, length, start));
  }

  GPU_FUNCTION void store(int64_t start, const Wide<T>* values) const {
    const Piece piece = Piece::narrowed(values);
    if (is_packed(start)) {
      piece.store(first + start);
    } else {
      store_singly(reinterpret_cast<Raw*>(first), stride, length, start,
                   bit_cast<Pack<Raw, kWidth<T>>>(piece));
    }
  }

  /// Replaces those of a pack's values that are outside the line.
  GPU_FUNCTION void mask(int64_t start, Wide<T>* values, Wide<T> outside) const {
    if (!holds_all(start)) {
      const int low = static_cast<int>(larger<int64_t>(-start, 0));
      const int high = static_cast<int>(larger<int64_t>(smaller<int64_t>(length - start, 8), 0));
#pragma unroll
      for (int k = 0; k < kWidth<T>; ++k) {
        values[k] = k >= low && k < high ? values[k] : outside;
      }
    }
  }

 private:
  GPU_FUNCTION int misalignment(int64_t start) const {
    return static_cast<int>((reinterpret_cast<uintptr_t>(first) / sizeof(T) + start) % kWidth<T>);
  }

  GPU_FUNCTION bool is_packed(int64_t start) const {
    return stride == 1 && holds_all(start) && misalignment(start) == 0;
  }
};

/// The lines of some operands along `dim`. They have one shape but for that dimension, and any but
/// the first may be nullptr.
template <int n>
struct Lines {
  Offsets<n> offsets;
  void* addresses[n];
  int64_t strides[n];
  int64_t count;
  int64_t length;  ///< of the first operand's lines
  /// How many packs a line of the first operand can touch, whatever its shift.
  int64_t packs;
  /// How many lines lie side by side, closer than the elements of one. Otherwise 0.
  int64_t neighbours;

  Lines(const TenonTensor* const (&tensors)[n], int dim) {
    const Layout layout(tensors, n, 1U << dim);
    offsets = Offsets<n>(layout);
    for (int i = 0; i < n; ++i) {
      addresses[i] = data<void>(tensors[i]);
      strides[i] = tensors[i] != nullptr ? tensors[i]->dl.strides[dim] : 0;
    }
    count = layout.count();
    length = tensors[0]->dl.shape[dim];
    const int bytes = element_size(tensors[0]);
    const int width = smaller(16 / bytes, 8);
    const bool shifts =
        strides[0] == 1 && !(is_aligned(addresses[0], width * bytes) && layout.steps_by(0, width));
    packs = ceil_div(length + (shifts ? width - 1 : 0), width);
    const int64_t apart = std::llabs(layout.dims[0].strides[0]);
    neighbours = apart != 0 && apart < std::llabs(strides[0]) ? layout.dims[0].size : 0;
  }

  using Place = typename Offsets<n>::Result;

  template <class T>
  GPU_FUNCTION Line<T> line(const Place& place, int operand) const {
    return {static_cast<T*>(addresses[operand]) + place[operand], strides[operand], length};
  }
};

}  // namespace tenon::gpu
