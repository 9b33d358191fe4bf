// Sets of dtypes, and one value's bytes in each.
#pragma once

#include <tenon/plugin.h>

#include <string>
#include <tenon/dtype.hpp>
#include <tenon/scalar.hpp>

namespace tenon::detail {

namespace dtypes {
inline constexpr TenonDTypes all = TENON_DTYPES_ALL;
inline constexpr TenonDTypes floating = TENON_DTYPES_FLOAT;
inline constexpr TenonDTypes integer = TENON_DTYPES_INTEGER;
inline constexpr TenonDTypes number = integer | floating;
inline constexpr TenonDTypes bits = integer | TENON_DTYPE(TENON_BOOL);
}  // namespace dtypes

/// All that a device can have.
inline constexpr std::array kAllDTypes = {kBool,  kUInt8,   kInt8,     kInt16,   kInt32,
                                          kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};

/// With those that are carried.
inline constexpr size_t kDTypeCount = static_cast<size_t>(kQUInt8) + 1;

/// Whether plugins see its elements as those of another dtype: a complex number as a last dimension
/// of two floats, and the others as one byte.
constexpr bool is_carried(DType dtype) { return dtype > kFloat64; }

constexpr bool is_carried_in_a_byte(DType dtype) { return dtype >= kFloat8_e4m3fn; }

constexpr DType carrier_of(DType dtype) {
  if (is_complex(dtype)) {
    return dtype == kComplexFloat ? kFloat32 : kFloat64;
  }
  return is_carried(dtype) ? (dtype == kQInt8 ? kInt8 : kUInt8) : dtype;
}

/// The dtype of a magnitude.
constexpr DType real_of(DType dtype) { return is_complex(dtype) ? carrier_of(dtype) : dtype; }

/// The complex dtype whose parts hold a float.
constexpr DType complex_of(DType dtype) {
  return dtype == kFloat64 || dtype == kComplexDouble ? kComplexDouble : kComplexFloat;
}

/// Whether it is a float or complex, and so has derivatives.
constexpr bool is_continuous(DType dtype) { return dtype >= kFloat16 && dtype <= kFloat8_e5m2; }

/// The dtype that a number of this type takes when nothing else decides.
inline DType natural_dtype(DType type) {
  if (!is_continuous(type)) {
    return type;
  }
  return is_complex(type) ? complex_of(get_default_dtype()) : get_default_dtype();
}

constexpr TenonDTypes set_of(DType dtype) { return TENON_DTYPE(static_cast<unsigned>(dtype)); }
constexpr bool contains(TenonDTypes set, DType dtype) { return (set & set_of(dtype)) != 0; }

/// "bool, int32, float32"
std::string dtype_names(TenonDTypes set);

constexpr bool is_half(DType dtype) { return dtype == kFloat16 || dtype == kBFloat16; }

/// float32 for the 16-bit floats; otherwise the dtype itself.
constexpr DType widened(DType dtype) { return is_half(dtype) ? kFloat32 : dtype; }

constexpr DLDataType to_dlpack(DType dtype) {
  constexpr std::array<uint8_t, kDTypeCount> codes = {
      kDLBool,          kDLUInt,        kDLInt,   kDLInt,   kDLInt,     kDLInt,
      kDLFloat,         kDLBfloat,      kDLFloat, kDLFloat, kDLComplex, kDLComplex,
      kDLFloat8_e4m3fn, kDLFloat8_e5m2, kDLInt,   kDLUInt};
  return {codes[static_cast<size_t>(dtype)], static_cast<uint8_t>(8 * element_size(dtype)), 1};
}

/// Writes `value` as one element. Floats round to nearest even; integers wrap.
void store_element(Scalar value, DType dtype, void* target);
Scalar load_element(DType dtype, const void* source);

/// `value` as an element of `dtype` would hold it.
Scalar rounded_to(Scalar value, DType dtype);

}  // namespace tenon::detail
