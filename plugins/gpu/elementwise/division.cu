// Division, remainders, powers and angles.
#include "base/collectives.hpp"
#include "elementwise/family.hpp"

namespace tenon::gpu {
namespace {

template <class T>
GPU_CALLED_FUNCTION T quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == -1 ? static_cast<T>(0 - wrapping(a)) : a / b;
  } else {
    return a / b;
  }
}

template <class T>
GPU_CALLED_FUNCTION T rest(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return b == -1 ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <class T>
GPU_CALLED_FUNCTION T power(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b < 0 && a != 1 && a != -1) {
      return 0;
    }
    T result = 1;
    for (auto bits = wrapping(b); bits != 0; bits >>= 1, a = Product{}(a, a)) {
      result = (bits & 1) != 0 ? Product{}(result, a) : result;
    }
    return result;
  } else {
    return std::pow(a, b);
  }
}

template <class T>
GPU_CALLED_FUNCTION T angle(T a, T b) {
  return std::atan2(a, b);
}

struct Div : Op<TENON_OP_DIV, kNumbers> {
  static constexpr bool kDivides = true;

  GPU_FUNCTION float operator()(float a, float b) const { return a / b; }

  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return quotient(a, b);
  }
};

struct Fmod : Op<TENON_OP_FMOD, kNumbers> {
  static constexpr bool kDivides = true;

  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return rest(a, b);
  }
};

struct Pow : Op<TENON_OP_POW, kNumbers> {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    const T square = Product{}(a, a);
    return b == 2 ? square : b == 3 ? Product{}(square, a) : power(a, b);
  }
};

struct Atan2 : Op<TENON_OP_ATAN2, kFloats> {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return angle(a, b);
  }
};

const Registration entries = Family<2, Div, Pow, Fmod, Atan2>::registration();

}  // namespace
}  // namespace tenon::gpu
