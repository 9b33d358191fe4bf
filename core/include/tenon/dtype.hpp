#pragma once

#include <array>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

namespace tenon {

/// The numbers are the ABI's. Those after float64 are carried in other dtypes, and no plugin sees
/// them.
enum class DType : uint8_t {
  boolean,
  uint8,
  int8,
  int16,
  int32,
  int64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
  float8_e4m3fn,
  float8_e5m2,
  qint8,
  quint8,
};
using ScalarType = DType;

inline constexpr DType kBool = DType::boolean;
inline constexpr DType kUInt8 = DType::uint8;
inline constexpr DType kInt8 = DType::int8;
inline constexpr DType kInt16 = DType::int16;
inline constexpr DType kInt32 = DType::int32;
inline constexpr DType kInt64 = DType::int64;
inline constexpr DType kFloat16 = DType::float16;
inline constexpr DType kBFloat16 = DType::bfloat16;
inline constexpr DType kFloat32 = DType::float32;
inline constexpr DType kFloat64 = DType::float64;
inline constexpr DType kComplexFloat = DType::complex64;
inline constexpr DType kComplexDouble = DType::complex128;
// NOLINTBEGIN(readability-identifier-naming): libtorch's names
inline constexpr DType kFloat8_e4m3fn = DType::float8_e4m3fn;
inline constexpr DType kFloat8_e5m2 = DType::float8_e5m2;
// NOLINTEND(readability-identifier-naming)
inline constexpr DType kQInt8 = DType::qint8;
inline constexpr DType kQUInt8 = DType::quint8;

inline constexpr DType kByte = kUInt8;
inline constexpr DType kChar = kInt8;
inline constexpr DType kShort = kInt16;
inline constexpr DType kInt = kInt32;
inline constexpr DType kLong = kInt64;
inline constexpr DType kHalf = kFloat16;
inline constexpr DType kFloat = kFloat32;
inline constexpr DType kDouble = kFloat64;

constexpr int64_t element_size(DType dtype) {
  constexpr auto sizes = std::to_array<uint8_t>({1, 1, 1, 2, 4, 8, 2, 2, 4, 8, 8, 16, 1, 1, 1, 1});
  return sizes[static_cast<size_t>(dtype)];
}

constexpr bool is_float8(DType dtype) { return dtype == kFloat8_e4m3fn || dtype == kFloat8_e5m2; }
constexpr bool is_quantized(DType dtype) { return dtype == kQInt8 || dtype == kQUInt8; }
/// Whether it is a real float. float8 is one, though no op computes in it.
constexpr bool is_floating_point(DType dtype) {
  return (dtype >= kFloat16 && dtype <= kFloat64) || is_float8(dtype);
}
constexpr bool is_complex(DType dtype) { return dtype == kComplexFloat || dtype == kComplexDouble; }

/// "bool", "int32", "bfloat16" and so on.
std::string_view to_string(DType dtype);
std::ostream& operator<<(std::ostream& stream, DType dtype);

/// The dtype of the factories, of a real number beside integer tensors, and of real functions of
/// integers. It starts at float32, and holds for the whole process.
DType get_default_dtype();
/// Throws TypeError unless it is a float.
void set_default_dtype(DType dtype);

/// The smallest dtype that both convert to, by PyTorch's table.
DType promote_types(DType a, DType b);

/// Whether a result may be stored as `to`: not a complex number as a real one, a float as an
/// integer, nor a number as a bool.
bool can_cast(DType from, DType to);

/// std::complex, without its header.
template <class T>
concept ComplexNumber = std::is_floating_point_v<typename T::value_type> && requires(T value) {
  value.real();
  value.imag();
};

/// The dtype of a C++ arithmetic or complex type.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return kBool;
  } else if constexpr (std::is_same_v<T, float>) {
    return kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return kFloat64;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return kUInt8;
  } else if constexpr (ComplexNumber<T>) {
    return dtype_of<typename T::value_type>() == kFloat32 ? kComplexFloat : kComplexDouble;
  } else {
    static_assert(std::is_integral_v<T> && std::is_signed_v<T>, "no dtype matches this type");
    return sizeof(T) == 1 ? kInt8 : sizeof(T) == 2 ? kInt16 : sizeof(T) == 4 ? kInt32 : kInt64;
  }
}

}  // namespace tenon
