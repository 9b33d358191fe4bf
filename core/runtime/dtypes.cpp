#include "runtime/dtypes.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <ostream>
#include <tuple>

#include "runtime/fail.hpp"
#include "runtime/float8.hpp"

namespace tenon {

static_assert(static_cast<int>(kFloat64) == TENON_FLOAT64);

std::string_view to_string(DType dtype) {
  constexpr std::array<std::string_view, detail::kDTypeCount> names = {
      "bool",          "uint8",       "int8",    "int16",   "int32",     "int64",
      "float16",       "bfloat16",    "float32", "float64", "complex64", "complex128",
      "float8_e4m3fn", "float8_e5m2", "qint8",   "quint8"};
  return names[static_cast<size_t>(dtype)];
}

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << to_string(dtype); }

namespace {
constinit std::atomic<DType> default_dtype = kFloat32;
}

DType get_default_dtype() { return default_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  if (!is_floating_point(dtype)) {
    detail::fail<TypeError>("set_default_dtype: expected a floating-point dtype, not {}", dtype);
  }
  if (is_float8(dtype)) {
    detail::fail<TypeError>("set_default_dtype: no op computes in {}", dtype);
  }
  default_dtype.store(dtype, std::memory_order_relaxed);
}

DType promote_types(DType a, DType b) {
  const DType low = std::min(a, b);
  const DType high = std::max(a, b);
  if (detail::is_carried_in_a_byte(high) && low != high) [[unlikely]] {
    detail::fail<TypeError>("{} and {} have no common dtype. Convert one with {}.", a, b,
                            is_quantized(high) ? "dequantize()" : "to()");
  }
  if (low == kUInt8 && high == kInt8) {
    return kInt16;
  }
  if (low == kFloat16 && high == kBFloat16) {
    return kFloat32;
  }
  return low == kFloat64 && high == kComplexFloat ? kComplexDouble : high;
}

bool can_cast(DType from, DType to) {
  if (is_complex(from) || is_complex(to)) {
    return is_complex(to);
  }
  return (!is_floating_point(from) || is_floating_point(to)) && (from == kBool || to != kBool);
}

namespace detail {
namespace {

/// A 16-bit float: a sign, then the exponent, then `fraction_bits`.
struct HalfFormat {
  int fraction_bits;

  int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  int infinity() const { return 0x7fff >> fraction_bits << fraction_bits; }

  uint16_t encode(double value) const {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (!std::isfinite(value)) {
      return sign | infinity() | (std::isnan(value) ? 1 << (fraction_bits - 1) : 0);
    }
    const int exponent = std::max(value == 0 ? -bias() : std::ilogb(value), 1 - bias());
    // The leading bit, and a carry out of the fraction, add themselves to the exponent's field.
    const double significand =
        std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent));
    const int bits = ((exponent + bias() - 1) << fraction_bits) + static_cast<int>(significand);
    return sign | std::min(bits, infinity());
  }

  double decode(uint16_t bits) const {
    const int field = (bits & 0x7fff) >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    const int significand = fraction | (field == 0 ? 0 : 1 << fraction_bits);
    double magnitude = std::ldexp(significand, std::max(field, 1) - bias() - fraction_bits);
    if ((bits & infinity()) == infinity()) {
      magnitude = fraction == 0 ? std::numeric_limits<double>::infinity() : std::nan("");
    }
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }
};

HalfFormat half_format(DType dtype) { return {dtype == kFloat16 ? 10 : 7}; }

template <class T>
void store(T value, void* target) {
  std::memcpy(target, &value, sizeof value);
}

template <class T>
T load(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

}  // namespace

void throw_not_real(double real, double imag) {
  fail<TypeError>("expected a real number, not the complex {}{:+}j", real, imag);
}

std::string dtype_names(TenonDTypes set) {
  std::string names;
  for (const DType dtype : kAllDTypes) {
    if (contains(set, dtype)) {
      names.append(names.empty() ? "" : ", ").append(to_string(dtype));
    }
  }
  return names;
}

void store_element(Scalar value, DType dtype, void* target) {
  switch (dtype) {
    case kBool:
      return store(value.to<bool>(), target);
    case kUInt8:
    case kInt8:
      return store(value.to<uint8_t>(), target);
    case kInt16:
      return store(value.to<int16_t>(), target);
    case kInt32:
      return store(value.to<int32_t>(), target);
    case kInt64:
      return store(value.to<int64_t>(), target);
    case kFloat16:
    case kBFloat16:
      return store(half_format(dtype).encode(value.to<double>()), target);
    case kFloat8_e4m3fn:
    case kFloat8_e5m2:
      return store(float8_format(dtype).encode(value.to<float>()), target);
    case kFloat32:
      return store(value.to<float>(), target);
    case kFloat64:
      return store(value.to<double>(), target);
    case kComplexFloat:
      return store(std::array{static_cast<float>(value.real()), static_cast<float>(value.imag())},
                   target);
    case kComplexDouble:
      return store(std::array{value.real(), value.imag()}, target);
    default:
      fail<TypeError>("a number cannot be stored as {}", dtype);
  }
}

Scalar load_element(DType dtype, const void* source) {
  switch (dtype) {
    case kBool:
      return load<uint8_t>(source) != 0;
    case kUInt8:
      return load<uint8_t>(source);
    case kInt8:
      return load<int8_t>(source);
    case kInt16:
      return load<int16_t>(source);
    case kInt32:
      return load<int32_t>(source);
    case kInt64:
      return load<int64_t>(source);
    case kFloat16:
    case kBFloat16:
      return half_format(dtype).decode(load<uint16_t>(source));
    case kFloat8_e4m3fn:
    case kFloat8_e5m2:
      return float8_format(dtype).decode(load<uint8_t>(source));
    case kFloat32:
      return load<float>(source);
    case kFloat64:
      return load<double>(source);
    case kComplexFloat:
      return std::make_from_tuple<Scalar>(load<std::array<float, 2>>(source));
    case kComplexDouble:
      return std::make_from_tuple<Scalar>(load<std::array<double, 2>>(source));
    default:
      fail<TypeError>("an element of {} cannot be read as a number", dtype);
  }
}

Scalar rounded_to(Scalar value, DType dtype) {
  std::array<int64_t, 2> element{};
  store_element(value, dtype, &element);
  return load_element(dtype, &element);
}

}  // namespace detail
}  // namespace tenon
