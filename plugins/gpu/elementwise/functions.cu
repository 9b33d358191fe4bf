// The ops of one input, other than the smooth activations.
#include "base/collectives.hpp"
#include "elementwise/family.hpp"

namespace tenon::gpu {
namespace {

struct Neg : Op<TENON_OP_NEG, kNumbers> {
  template <class T>
  GPU_FUNCTION T operator()(T x) const {
    return static_cast<T>(-wrapping(x));
  }
};

struct Abs : Op<TENON_OP_ABS, kNumbers> {
  template <class T>
  GPU_FUNCTION T operator()(T x) const {
    if constexpr (std::is_integral_v<T>) {
      return x < 0 ? Neg{}(x) : x;
    } else {
      return std::fabs(x);
    }
  }
};

struct Relu : Op<TENON_OP_RELU, kNumbers> {
  template <class T>
  GPU_FUNCTION T operator()(T x) const {
    return max_or_nan(x, T{0});
  }
};

// One of <cmath>'s functions. `kind` says whether it is inlined or called.
#define GPU_MATH_OP(Name, op, function, kind) \
  template <class T>                          \
  kind T function##_of(T x) {                 \
    return std::function(x);                  \
  }                                           \
  struct Name : Op<op, kFloats> {             \
    template <class T>                        \
    GPU_FUNCTION T operator()(T x) const {    \
      return function##_of(x);                \
    }                                         \
  }

GPU_MATH_OP(Floor, TENON_OP_FLOOR, floor, GPU_FUNCTION);
GPU_MATH_OP(Round, TENON_OP_ROUND, rint, GPU_FUNCTION);
GPU_MATH_OP(Sqrt, TENON_OP_SQRT, sqrt, GPU_FUNCTION);
GPU_MATH_OP(Exp, TENON_OP_EXP, exp, GPU_FUNCTION);
GPU_MATH_OP(Log, TENON_OP_LOG, log, GPU_FUNCTION);
GPU_MATH_OP(Tanh, TENON_OP_TANH, tanh, GPU_FUNCTION);
GPU_MATH_OP(Erf, TENON_OP_ERF, erf, GPU_FUNCTION);
GPU_MATH_OP(Expm1, TENON_OP_EXPM1, expm1, GPU_CALLED_FUNCTION);
GPU_MATH_OP(Log1p, TENON_OP_LOG1P, log1p, GPU_CALLED_FUNCTION);
GPU_MATH_OP(Sin, TENON_OP_SIN, sin, GPU_CALLED_FUNCTION);
GPU_MATH_OP(Cos, TENON_OP_COS, cos, GPU_CALLED_FUNCTION);
GPU_MATH_OP(Erfc, TENON_OP_ERFC, erfc, GPU_CALLED_FUNCTION);

#undef GPU_MATH_OP

// The functions that are called need more registers, which would slow the others down.
const Registration inlined =
    Family<1, Relu, Neg, Exp, Tanh, Log, Sqrt, Abs, Erf, Floor, Round>::registration();
const Registration called = Family<1, Sin, Cos, Log1p, Expm1, Erfc>::registration();

}  // namespace
}  // namespace tenon::gpu
