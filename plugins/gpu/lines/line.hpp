// The elements along one dimension, a pack at a time.
#pragma once

#include <cstdlib>

#include "base/call.hpp"
#include "base/elements.hpp"
#include "base/offsets.hpp"

namespace tenon::gpu {

/// Bit k says whether `start + k` is in [0, length), for k up to 7. `start` is above -8.
GPU_FUNCTION uint32_t positions_inside(int64_t length, int64_t start) {
  const int low = start < 0 ? -static_cast<int>(start) : 0;
  const int high = static_cast<int>(larger<int64_t>(smaller<int64_t>(length - start, 8), 0));
  return ((1U << high) - 1) >> low << low;
}

template <class Raw>
GPU_CALLED_FUNCTION Pack<Raw, kWidth<Raw>> load_singly(const Raw* first, int64_t stride,
                                                       int64_t length, int64_t start) {
  Pack<Raw, kWidth<Raw>> pack{};
  const uint32_t inside = positions_inside(length, start);
#pragma unroll
  for (int k = 0; k < kWidth<Raw>; ++k) {
    if ((inside >> k & 1) != 0) {
      pack.put(k, first[(start + k) * stride]);
    }
  }
  return pack;
}

template <class Raw>
GPU_CALLED_FUNCTION void store_singly(Raw* first, int64_t stride, int64_t length, int64_t start,
                                      Pack<Raw, kWidth<Raw>> pack) {
  const uint32_t inside = positions_inside(length, start);
#pragma unroll
  for (int k = 0; k < kWidth<Raw>; ++k) {
    if ((inside >> k & 1) != 0) {
      first[(start + k) * stride] = pack.get(k);
    }
  }
}

/// A pack is named by the position where it starts: a multiple of kWidth<T>, less the shift that
/// the line was made with. It may reach past either end of the line.
template <class T>
class Line {
 public:
  using Piece = Pack<T, kWidth<T>>;

  GPU_FUNCTION Line(T* first, int64_t stride, int64_t length, int shift)
      : first_(first),
        stride_(stride),
        length_(length),
        packed_end_(stride == 1 && aligning_shift(first) == shift ? whole_end() : 0) {}

  /// With this shift, the packs of a contiguous line from `first` move in one instruction.
  GPU_FUNCTION static int aligning_shift(const T* first) {
    return static_cast<int>(reinterpret_cast<uintptr_t>(first) / sizeof(T) % kWidth<T>);
  }

  GPU_FUNCTION T& operator[](int64_t position) const { return first_[position * stride_]; }

  /// Zeros stand for what is outside the line.
  GPU_FUNCTION Piece load(int64_t start) const {
    if (static_cast<uint64_t>(start) < packed_end_) {
      return Piece::load(first_ + start);
    }
    return bit_cast<Piece>(load_singly(reinterpret_cast<Raw*>(first_), stride_, length_, start));
  }

  GPU_FUNCTION void store(int64_t start, const Wide<T>* values) const {
    const Piece piece = Piece::narrowed(values);
    if (static_cast<uint64_t>(start) < packed_end_) {
      store_whole(reinterpret_cast<Piece*>(first_ + start), piece);
    } else {
      store_singly(reinterpret_cast<Raw*>(first_), stride_, length_, start,
                   bit_cast<Pack<Raw, kWidth<T>>>(piece));
    }
  }

  /// Replaces those of a pack's values that are outside the line.
  GPU_FUNCTION void mask(int64_t start, Wide<T>* values, Wide<T> outside) const {
    if (static_cast<uint64_t>(start) >= whole_end()) {
      const uint32_t inside = positions_inside(length_, start);
#pragma unroll
      for (int k = 0; k < kWidth<T>; ++k) {
        values[k] = (inside >> k & 1) != 0 ? values[k] : outside;
      }
    }
  }

 private:
  using Raw = Bits<sizeof(T)>;

  /// A pack that starts from 0 up to here lies wholly in the line.
  GPU_FUNCTION uint64_t whole_end() const { return larger<int64_t>(length_ - kWidth<T> + 1, 0); }

  T* first_;
  int64_t stride_;
  int64_t length_;
  uint64_t packed_end_;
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
  GPU_FUNCTION T* first(const Place& place, int operand) const {
    return static_cast<T*>(addresses[operand]) + place[operand];
  }

  /// The shift that suits the first operand.
  template <class T>
  GPU_FUNCTION int shift(const Place& place) const {
    return strides[0] == 1 ? Line<T>::aligning_shift(first<T>(place, 0)) : 0;
  }

  template <class T>
  GPU_FUNCTION Line<T> line(const Place& place, int operand, int by) const {
    return {first<T>(place, operand), strides[operand], length, by};
  }
};

}  // namespace tenon::gpu
