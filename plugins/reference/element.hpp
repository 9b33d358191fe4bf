// Reading and writing one element of any dtype.
#pragma once

#include <tenon/plugin.h>

#include <cstring>

#include "half_floats.hpp"

namespace tenon::reference {

// Holds every value of every dtype exactly, so comparisons need not know the dtype.
using Real = long double;
static_assert(std::numeric_limits<Real>::digits >= 64);

inline bool is_float(uint32_t dtype) { return (TENON_DTYPES_FLOAT & TENON_DTYPE(dtype)) != 0; }

// The order of sort, argmax and max_pool: NaN is greatest, and -0 equals +0.
inline bool precedes(Real a, Real b) { return a < b || (std::isnan(b) && !std::isnan(a)); }

inline Real maximum(Real a, Real b) { return std::isnan(a) || a > b ? a : b; }
inline Real minimum(Real a, Real b) { return std::isnan(a) || a < b ? a : b; }

// A position in an operand. Like a pointer, it is cheap to copy, and `const` does not protect what
// it refers to.
class Element {
 public:
  Element() = default;
  // The element at index (0, ..., 0).
  explicit Element(const TenonTensor& tensor)
      : tensor_(&tensor), address_(static_cast<char*>(tenon_data(&tensor))) {}

  // The element that is `steps` further in dimension `dim`, which must exist.
  Element along(int dim, int64_t steps) const {
    Element moved = *this;
    moved.address_ += steps * tensor_->dl.strides[dim] * bytes();
    return moved;
  }

  // The exact value.
  Real value() const {
    switch (tensor_->dtype) {
      case TENON_FLOAT16:
        return decode_float16(load<uint16_t>());
      case TENON_BFLOAT16:
        return decode_bfloat16(load<uint16_t>());
      case TENON_FLOAT32:
        return load<float>();
      case TENON_FLOAT64:
        return load<double>();
      default:
        return integer();
    }
  }

  // The value of a bool or an integer.
  int64_t integer() const {
    switch (tensor_->dtype) {
      case TENON_BOOL:
        return load<uint8_t>() != 0;
      case TENON_UINT8:
        return load<uint8_t>();
      case TENON_INT8:
        return load<int8_t>();
      case TENON_INT16:
        return load<int16_t>();
      case TENON_INT32:
        return load<int32_t>();
      default:
        return load<int64_t>();
    }
  }

  // Converts as the copy op does. What int64 cannot hold becomes 0 in an integer.
  void set(Real value) const {
    switch (tensor_->dtype) {
      case TENON_BOOL:
        return store<uint8_t>(value != 0);
      case TENON_FLOAT16:
        return store(encode(value, float16_format));
      case TENON_BFLOAT16:
        return store(encode(value, bfloat16_format));
      case TENON_FLOAT32:
        return store(static_cast<float>(value));
      case TENON_FLOAT64:
        return store(static_cast<double>(value));
      default:
        return set_integer(value >= -0x1p63L && value < 0x1p63L ? static_cast<int64_t>(value) : 0);
    }
  }

  // An integer keeps the low bits, and a bool whether any bit is set.
  void set_integer(uint64_t bits) const {
    switch (tensor_->dtype) {
      case TENON_BOOL:
        return store<uint8_t>(bits != 0);
      case TENON_UINT8:
      case TENON_INT8:
        return store(static_cast<uint8_t>(bits));
      case TENON_INT16:
        return store(static_cast<uint16_t>(bits));
      case TENON_INT32:
        return store(static_cast<uint32_t>(bits));
      default:
        return store(bits);
    }
  }

  // Within one dtype this keeps the bits, a NaN's payload included; a bool becomes 0 or 1.
  void copy_from(const Element& source) const {
    if (source.tensor_->dtype == tensor_->dtype && tensor_->dtype != TENON_BOOL) {
      std::memmove(address_, source.address_, bytes());
    } else {
      set(source.value());
    }
  }

 private:
  int64_t bytes() const { return tensor_->dl.dtype.bits / 8; }

  template <class T>
  T load() const {
    T value;
    std::memcpy(&value, address_, sizeof value);
    return value;
  }

  template <class T>
  void store(T value) const {
    std::memcpy(address_, &value, sizeof value);
  }

  const TenonTensor* tensor_ = nullptr;
  char* address_ = nullptr;
};

}  // namespace tenon::reference
