// A type for each dtype, the type that it is computed in, wide loads and stores, and dispatch.
#pragma once

#include <type_traits>

#include "base/status.hpp"
#include "base/table.hpp"

namespace tenon::gpu {

/// Any byte but 0 is true.
enum class Bool : uint8_t {};
enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <class T>
constexpr bool kIsFloat = kIsHalf<T> || std::is_floating_point_v<T>;

/// What T is computed in: float for the 16-bit floats, and int32_t for bool and narrow integers.
template <class T>
using Wide = std::conditional_t<kIsHalf<T>, float, std::conditional_t<(sizeof(T) < 4), int32_t, T>>;

// clang-format off
template <class T> constexpr uint32_t kDType = TENON_BOOL;
template <> inline constexpr uint32_t kDType<uint8_t> = TENON_UINT8;
template <> inline constexpr uint32_t kDType<int8_t> = TENON_INT8;
template <> inline constexpr uint32_t kDType<int16_t> = TENON_INT16;
template <> inline constexpr uint32_t kDType<int32_t> = TENON_INT32;
template <> inline constexpr uint32_t kDType<int64_t> = TENON_INT64;
template <> inline constexpr uint32_t kDType<Float16> = TENON_FLOAT16;
template <> inline constexpr uint32_t kDType<BFloat16> = TENON_BFLOAT16;
template <> inline constexpr uint32_t kDType<float> = TENON_FLOAT32;
template <> inline constexpr uint32_t kDType<double> = TENON_FLOAT64;
// clang-format on

/// The unsigned integer of a size, for kernels that only move elements.
template <size_t bytes>
using Bits = std::conditional_t<
    bytes == 1, uint8_t,
    std::conditional_t<bytes == 2, uint16_t, std::conditional_t<bytes == 4, uint32_t, uint64_t>>>;

template <class T>
GPU_FUNCTION Wide<T> widen(T x) {
  if constexpr (std::is_same_v<T, Float16>) {
    return float16_value(static_cast<uint16_t>(x));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_cast<float>(static_cast<uint32_t>(x) << 16);
  } else if constexpr (std::is_same_v<T, Bool>) {
    return x != Bool{} ? 1 : 0;
  } else {
    return x;
  }
}

template <class T>
GPU_FUNCTION uint32_t narrow_pair(float low, float high) {
  return std::is_same_v<T, Float16> ? float16_pair(low, high) : bfloat16_pair(low, high);
}

/// A built-in number as a T, converted as the copy op does.
template <class T, class From>
GPU_FUNCTION T narrow(From x) {
  if constexpr (kIsHalf<T>) {
    return static_cast<T>(static_cast<uint16_t>(narrow_pair<T>(static_cast<float>(x), 0.0F)));
  } else if constexpr (std::is_same_v<T, Bool>) {
    return static_cast<Bool>(x != From{0});
  } else if constexpr (std::is_integral_v<T> && std::is_floating_point_v<From>) {
    return static_cast<T>(x >= -0x1p63F && x < 0x1p63F ? static_cast<int64_t>(x) : 0);
  } else {
    return static_cast<T>(x);
  }
}

/// The elements in the widest access, of 16 bytes.
template <class T>
constexpr int kPackSize = 16 / sizeof(T);

/// The elements that a thread takes at a time. Sixteen bytes would only lengthen the code.
template <class T>
constexpr int kWidth = smaller(kPackSize<T>, 8);

/// `n` adjacent elements that move in one instruction. They are kept as whole words, so that a
/// thread can have several loads in flight before it unpacks the first.
template <class T, int n = kPackSize<T>>
struct alignas(smaller<size_t>(16, n * sizeof(T))) Pack {
  using Word = Bits<larger(sizeof(T), smaller<size_t>(4, n * sizeof(T)))>;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): a word may be one element
  static constexpr int kPerWord = sizeof(Word) / sizeof(T);
  static constexpr int kWords = n / kPerWord;

  Word words[kWords];

  /// `address` has the pack's alignment.
  GPU_FUNCTION static Pack load(const T* address) {
    return *reinterpret_cast<const Pack*>(address);
  }

  GPU_FUNCTION void store(T* address) const { *reinterpret_cast<Pack*>(address) = *this; }

  GPU_FUNCTION T get(int i) const {
    const Word word = words[i / kPerWord] >> (i % kPerWord * 8 * sizeof(T));
    return bit_cast<T>(static_cast<Bits<sizeof(T)>>(word));
  }

  /// Only where the pack still has zeros.
  GPU_FUNCTION void put(int i, T value) {
    const Word word = bit_cast<Bits<sizeof(T)>>(value);
    words[i / kPerWord] |= word << (i % kPerWord * 8 * sizeof(T));
  }

  GPU_FUNCTION static Pack filled(T value) {
    Pack pack{};
#pragma unroll
    for (int i = 0; i < n; ++i) {
      pack.put(i, value);
    }
    return pack;
  }

  GPU_FUNCTION void widen_into(Wide<T>* values) const {
#pragma unroll
    for (int i = 0; i < n; ++i) {
      values[i] = widen(get(i));
    }
  }

  template <class From>
  GPU_FUNCTION static Pack narrowed(const From* values) {
    Pack pack{};
    if constexpr (kIsHalf<T> && n > 1) {
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        pack.words[i] = narrow_pair<T>(static_cast<float>(values[2 * i]),
                                       static_cast<float>(values[2 * i + 1]));
      }
    } else {
#pragma unroll
      for (int i = 0; i < n; ++i) {
        pack.put(i, narrow<T>(values[i]));
      }
    }
    return pack;
  }
};

/// Calls `body` with a zero of the dtype's type, and compiles it only for those in `dtypes`:
///
///   dispatch<kFloats>(call.dtype, [&]<class T>(T) { ... });
template <TenonDTypes dtypes, class Body>
void dispatch(uint32_t dtype, Body body) {
#define GPU_DTYPE_CASE(number, T)                      \
  if constexpr ((dtypes & TENON_DTYPE(number)) != 0) { \
    if (dtype == (number)) {                           \
      return body(std::type_identity_t<T>{});          \
    }                                                  \
  }
  GPU_DTYPE_CASE(TENON_FLOAT32, float)
  GPU_DTYPE_CASE(TENON_BFLOAT16, BFloat16)
  GPU_DTYPE_CASE(TENON_FLOAT16, Float16)
  GPU_DTYPE_CASE(TENON_FLOAT64, double)
  GPU_DTYPE_CASE(TENON_INT64, int64_t)
  GPU_DTYPE_CASE(TENON_INT32, int32_t)
  GPU_DTYPE_CASE(TENON_BOOL, Bool)
  GPU_DTYPE_CASE(TENON_UINT8, uint8_t)
  GPU_DTYPE_CASE(TENON_INT8, int8_t)
  GPU_DTYPE_CASE(TENON_INT16, int16_t)
#undef GPU_DTYPE_CASE
  fail(TENON_FAILED, "the kernel did not declare this dtype");
}

/// As `dispatch`, with the Bits of an element's size.
template <class Body>
void dispatch_size(int bytes, Body body) {
  // clang-format off
  switch (bytes) {
    case 1:  return body(uint8_t{});
    case 2:  return body(uint16_t{});
    case 4:  return body(uint32_t{});
    default: return body(uint64_t{});
  }
  // clang-format on
}

/// For a kernel that only moves elements: Bits, but Bool for a bool, which must become 0 or 1.
template <class Body>
void dispatch_moved(const TenonTensor* tensor, Body body) {
  if (tensor->dtype == TENON_BOOL) {
    body(Bool{});
  } else {
    dispatch_size(tensor->dl.dtype.bits / 8, body);
  }
}

}  // namespace tenon::gpu
