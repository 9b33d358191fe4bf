// The smooth activations, and their gradients.
#include "elementwise/family.hpp"

namespace tenon::gpu {
namespace {

constexpr double kRootOfHalf = 0.70710678118654752440;
constexpr double kPeakDensity = 0.39894228040143267794;  // 1 / sqrt(2 * pi)
// In gelu_tanh, s = sigmoid(2 * u), and 2 * u = kLinear * x + kCubic * x^3.
constexpr double kLinear = 4 * kPeakDensity;
constexpr double kCubic = 0.044715 * kLinear;

/// sigmoid(x) and 1 - sigmoid(x), each accurate where it is tiny.
template <class T>
struct Logistic {
  T value;
  T complement;

  /// `decay` is exp(-|x|).
  GPU_FUNCTION Logistic(T x, T decay) {
    const T high = fast_reciprocal(1 + decay);
    const T low = decay * high;
    value = x < 0 ? low : high;
    complement = x < 0 ? high : low;
  }

  GPU_FUNCTION explicit Logistic(T x) : Logistic(x, fast_exp(-std::fabs(x))) {}
};

template <class T>
GPU_FUNCTION T normal_cdf(T x) {
  return T(0.5) + T(0.5) * std::erf(x * T(kRootOfHalf));
}

template <class T>
GPU_FUNCTION Logistic<T> gelu_tanh_gate(T x) {
  return Logistic<T>(x * (T(kLinear) + T(kCubic) * x * x));
}

struct Sigmoid : Op<TENON_OP_SIGMOID, kFloats> {
  template <class T>
  GPU_FUNCTION T operator()(T x) const {
    return Logistic<T>(x, std::exp(-std::fabs(x))).value;
  }
};

struct Silu : Op<TENON_OP_SILU, kFloats> {
  template <class T>
  GPU_FUNCTION T operator()(T x) const {
    return x * Sigmoid{}(x);
  }
};

struct SiluBackward : Op<TENON_OP_SILU_BACKWARD, kFloats> {
  template <class T>
  GPU_FUNCTION T operator()(T grad, T x) const {
    const Logistic<T> s(x);
    return grad * (s.value * (1 + x * s.complement));
  }
};

struct Gelu : Op<TENON_OP_GELU, kFloats> {
  template <class T>
  GPU_FUNCTION T operator()(T x) const {
    return x * normal_cdf(x);
  }
};

struct GeluBackward : Op<TENON_OP_GELU_BACKWARD, kFloats> {
  template <class T>
  GPU_FUNCTION T operator()(T grad, T x) const {
    return grad * (normal_cdf(x) + x * T(kPeakDensity) * fast_exp(T(-0.5) * x * x));
  }
};

struct GeluTanh : Op<TENON_OP_GELU_TANH, kFloats> {
  template <class T>
  GPU_FUNCTION T operator()(T x) const {
    return x * gelu_tanh_gate(x).value;
  }
};

struct GeluTanhBackward : Op<TENON_OP_GELU_TANH_BACKWARD, kFloats> {
  template <class T>
  GPU_FUNCTION T operator()(T grad, T x) const {
    const Logistic<T> s = gelu_tanh_gate(x);
    // In this order the product is 0 before a large x can overflow it.
    const T bell = s.value * s.complement * x;
    return grad * (s.value + bell * T(kLinear) + bell * x * x * T(3 * kCubic));
  }
};

const Registration forward = Family<1, Gelu, GeluTanh, Silu, Sigmoid>::registration();
const Registration backward =
    Family<2, GeluBackward, GeluTanhBackward, SiluBackward>::registration();

}  // namespace
}  // namespace tenon::gpu
