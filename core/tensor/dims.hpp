// Lists with one integer per dimension, and arithmetic on sizes and strides.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>
#include <tenon/shape.hpp>

#include "runtime/fail.hpp"

namespace tenon::detail {

[[noreturn]] void throw_too_many_dims(size_t count);

/// Up to kMaxRank integers, held inline.
class Dims {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): `= default` would let Dims() zero the array.
  Dims() {}
  Dims(size_t count, int64_t value) {
    resize(count);
    for (size_t i = 0; i < count; ++i) {
      values_[i] = value;
    }
  }
  Dims(IntArrayRef list) { assign(list); }
  Dims(std::initializer_list<int64_t> list) { assign(list); }
  Dims(const Dims& other) { assign(other); }
  Dims& operator=(const Dims& other) {  // NOLINT(bugprone-unhandled-self-assignment): it is safe
    assign(other);
    return *this;
  }
  Dims& operator=(IntArrayRef list) {
    assign(list);
    return *this;
  }

  operator IntArrayRef() const { return {values_, size_}; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* begin() { return values_; }
  int64_t* end() { return values_ + size_; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }
  int64_t& operator[](size_t i) { return values_[i]; }
  int64_t operator[](size_t i) const { return values_[i]; }
  int64_t& back() { return values_[size_ - 1]; }

  /// New entries hold nothing in particular.
  void resize(size_t count) {
    if (count > kMaxRank) [[unlikely]] {
      throw_too_many_dims(count);
    }
    size_ = count;
  }
  void push_back(int64_t value) {
    resize(size_ + 1);
    back() = value;
  }
  void append(IntArrayRef list) {
    for (const int64_t value : list) {
      push_back(value);
    }
  }
  void insert(size_t position, int64_t value) {
    push_back(value);
    std::rotate(begin() + position, end() - 1, end());
  }
  void erase(size_t position) {
    for (size_t i = position + 1; i < size_; ++i) {
      values_[i - 1] = values_[i];
    }
    --size_;
  }
  /// A copy with one entry replaced.
  Dims with(size_t position, int64_t value) const {
    Dims copy = *this;
    copy[position] = value;
    return copy;
  }

 private:
  void assign(IntArrayRef list) {
    resize(list.size());
    for (size_t i = 0; i < size_; ++i) {
      values_[i] = list[i];
    }
  }

  size_t size_ = 0;
  int64_t values_[kMaxRank];
};

[[noreturn]] void throw_bad_dim(std::string_view op, int64_t dim, int64_t rank);

/// Counts a negative `dim` from the end. A tensor of no dimensions takes 0 and -1, as in PyTorch.
inline int64_t wrap_dim(std::string_view op, int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (dim < -count || dim >= count) [[unlikely]] {
    throw_bad_dim(op, dim, rank);
  }
  return dim < 0 ? dim + count : dim;
}

/// One bit for each of `dims`. Throws if one is named twice.
uint32_t dim_mask(std::string_view op, IntArrayRef dims, int64_t rank);

/// Throws for a negative size, or for sizes whose product overflows.
int64_t checked_numel(IntArrayRef sizes);

/// Of sizes that were checked.
inline int64_t product(IntArrayRef sizes) {
  int64_t result = 1;
  for (const int64_t size : sizes) {
    result *= size;
  }
  return result;
}

/// 0, 1, ..., count - 1
Dims first_dims(size_t count);

/// The shape that both broadcast to. Throws, naming `op`, if there is none.
Dims broadcast_shapes(std::string_view op, IntArrayRef a, IntArrayRef b);

/// The strides of a layout that is broadcast to `shape`.
Dims expanded_strides(IntArrayRef sizes, IntArrayRef strides, IntArrayRef shape);

/// The dimensions from the largest |stride| to the smallest. Ties keep their order.
Dims memory_order(IntArrayRef sizes, IntArrayRef strides);

/// Strides without gaps, with the dimensions laid out in `order`, outermost first.
Dims dense_strides(IntArrayRef sizes, IntArrayRef order);
Dims contiguous_strides(IntArrayRef sizes);

/// Whether two lists of strides agree wherever a size above 1 gives them a meaning.
inline bool same_strides(IntArrayRef sizes, IntArrayRef a, IntArrayRef b) {
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] > 1 && a[d] != b[d]) {
      return false;
    }
  }
  return true;
}

/// Whether the layout is contiguous in some order of its dimensions.
bool is_dense(IntArrayRef sizes, IntArrayRef strides);

/// The lowest and highest offsets of a layout's elements, from the one at index (0, ..., 0).
struct Reach {
  int64_t low = 0;
  int64_t high = 0;
  int64_t extent() const { return high - low + 1; }
};
/// Throws if it overflows. An empty dimension counts as one of size 1.
Reach reach(IntArrayRef sizes, IntArrayRef strides);

/// The strides that show the same elements in the same order as `new_sizes`, if there are any.
std::optional<Dims> strides_for_view(IntArrayRef sizes, IntArrayRef strides, IntArrayRef new_sizes);

}  // namespace tenon::detail

template <>
struct fmt::formatter<tenon::detail::Dims> : formatter<tenon::IntArrayRef> {};
