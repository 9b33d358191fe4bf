// From a thread's number to its elements, for any strides. Offsets are worked out in 32 bits where
// they fit, and by multiplying in place of dividing. No kernel is compiled twice for that.
#pragma once

#include "base/platform.hpp"
#include "base/table.hpp"

namespace tenon::gpu {

/// Divides numbers from 0 up by a fixed positive one. Index is int32_t or int64_t. From Granlund
/// and Montgomery, "Division by invariant integers using multiplication" (1994).
template <class Index = int64_t>
struct Divider {
  using Unsigned = std::make_unsigned_t<Index>;

  Index divisor = 1;
  Unsigned magic = 0;
  int shift = 0;

  Divider() = default;

  explicit Divider(int64_t by) : divisor(static_cast<Index>(by)) {
    shift = by > 1 ? 64 - __builtin_clzll(by - 1) : 0;
    if (const __uint128_t excess = (uint64_t{1} << shift) - by; excess != 0) {
      magic = static_cast<Unsigned>((excess << 8 * sizeof(Index)) / by + 1);
    }
  }

  GPU_FUNCTION Index quotient(Index n) const {
    const auto bits = static_cast<Unsigned>(n);
    return static_cast<Index>((multiply_high(bits, magic) + bits) >> shift);
  }

  /// Returns n % divisor, and leaves n / divisor in `n`.
  GPU_FUNCTION Index split(Index& n) const {
    const Index whole = quotient(n);
    const Index rest = n - whole * divisor;
    n = whole;
    return rest;
  }
};

/// Dimensions that some operands share, the fastest first, each with every operand's stride.
struct Layout {
  static constexpr int kMaxOperands = 10;

  struct Dim {
    int64_t size;
    int64_t strides[kMaxOperands];
  };

  int operands = 0;
  int rank = 0;
  Dim dims[kMaxDims];

  /// The dimensions of tensors[0] but those with a bit in `without`, in the order of its memory,
  /// and merged wherever all the strides allow. At least one remains, if only of size 1. A tensor
  /// that is nullptr has strides of 0.
  Layout(const TenonTensor* const* tensors, int tensor_count, uint32_t without = 0);

  Layout(std::initializer_list<const TenonTensor*> tensors, uint32_t without = 0)
      : Layout(tensors.begin(), static_cast<int>(tensors.size()), without) {}

  int64_t count() const;

  /// Whether the count and every offset do.
  bool fits_32_bits() const;

  /// Whether the operand's strides are multiples of `n`, from dimension `first` on.
  bool steps_by(int operand, int64_t n, int first = 0) const;

  Dim remove(int position);
  void insert(int position, const Dim& dim);
};

/// A Layout as a kernel's argument.
template <int operands, int max_rank = kMaxDims>
class Offsets {
 public:
  struct Result {
    int64_t at[operands];

    GPU_FUNCTION int64_t operator[](int operand) const { return at[operand]; }
  };

  Offsets() = default;

  explicit Offsets(const Layout& layout)
      : last_(larger(layout.rank - 1, 0)), is_small_(layout.fits_32_bits()) {
    for (int d = 0; d < layout.rank; ++d) {
      if (d < last_ && is_small_) {
        dims_[d].small_size = Divider<int32_t>(layout.dims[d].size);
      } else if (d < last_) {
        dims_[d].size = Divider<>(layout.dims[d].size);
      }
      for (int i = 0; i < operands; ++i) {
        dims_[d].strides[i] = layout.dims[d].strides[i];
      }
    }
  }

  /// Where item `index`, which is below the layout's count, is in each operand, in elements.
  GPU_FUNCTION Result operator()(int64_t index) const {
    return is_small_ ? locate(static_cast<int32_t>(index)) : locate(index);
  }

 private:
  template <class Index>
  GPU_FUNCTION Result locate(Index index) const {
    Index at[operands] = {};
#pragma unroll 1
    for (int d = 0; d <= last_; ++d) {
      Index steps = index;
      if (d < last_) {
        if constexpr (sizeof(Index) == 4) {
          steps = dims_[d].small_size.split(index);
        } else {
          steps = dims_[d].size.split(index);
        }
      }
#pragma unroll
      for (int i = 0; i < operands; ++i) {
        at[i] += steps * static_cast<Index>(dims_[d].strides[i]);
      }
    }
    Result result;
#pragma unroll
    for (int i = 0; i < operands; ++i) {
      result.at[i] = at[i];
    }
    return result;
  }

  struct Dim {
    Divider<> size;
    Divider<int32_t> small_size;
    int64_t strides[operands] = {};
  };

  int last_ = 0;
  bool is_small_ = true;
  Dim dims_[max_rank];
};

}  // namespace tenon::gpu
