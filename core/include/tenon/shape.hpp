#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

namespace tenon {

/// No tensor has more dimensions.
inline constexpr size_t kMaxRank = 16;

/// A list of integers that someone else owns: for parameters, and for a tensor's sizes and strides.
class IntArrayRef {
 public:
  using value_type = int64_t;
  using const_iterator = const int64_t*;

  constexpr IntArrayRef() = default;
  constexpr IntArrayRef(const int64_t* data, size_t size) : data_(data), size_(size) {}
  constexpr IntArrayRef(const int64_t& one) : data_(&one), size_(1) {}
  /// libtorch's `x.var(false)` must not mean dimension 0.
  template <std::same_as<bool> T>
  IntArrayRef(T flag) = delete;
  constexpr IntArrayRef(const std::initializer_list<int64_t>& list)
      : IntArrayRef(std::data(list), list.size()) {}
  IntArrayRef(const std::vector<int64_t>& list) : data_(list.data()), size_(list.size()) {}

  constexpr const int64_t* data() const { return data_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr const int64_t* begin() const { return data_; }
  constexpr const int64_t* end() const { return data_ + size_; }
  constexpr int64_t operator[](size_t i) const { return data_[i]; }
  constexpr int64_t back() const { return data_[size_ - 1]; }
  constexpr IntArrayRef slice(size_t start) const { return {data_ + start, size_ - start}; }
  constexpr IntArrayRef slice(size_t start, size_t count) const { return {data_ + start, count}; }
  std::vector<int64_t> vec() const { return {begin(), end()}; }

 private:
  const int64_t* data_ = nullptr;
  size_t size_ = 0;
};

constexpr bool operator==(IntArrayRef a, IntArrayRef b) {
  if (a.size() != b.size()) {
    return false;
  }
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) {
      return false;
    }
  }
  return true;
}

/// "[2, 3]"
std::string to_string(IntArrayRef list);
std::ostream& operator<<(std::ostream& stream, IntArrayRef list);

}  // namespace tenon
