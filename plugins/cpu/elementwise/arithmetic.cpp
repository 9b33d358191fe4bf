// Elementwise arithmetic that is exact or correctly rounded.
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "elementwise/vector_op-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

template <class V>
V absolute(V x) {
  if constexpr (hwy::IsSigned<hn::TFromV<V>>()) {
    return Abs(x);
  } else {
    return x;
  }
}

template <class V>
V negative(V x) {
  if constexpr (hwy::IsSigned<hn::TFromV<V>>()) {
    return Neg(x);
  } else {
    return Sub(splat(x, 0), x);
  }
}

// Without SSE4.1, Highway's rounding may lose the sign of a result that is zero.
template <class V>
V with_sign_of(V x, V rounded) {
  return HWY_TARGET <= HWY_SSE4 ? rounded : CopySign(rounded, x);
}

}  // namespace

void add_arithmetic_kernels(KernelList& k) {
  add_binary<numbers, Signless>(k, TENON_OP_ADD, [](auto a, auto b) { return Add(a, b); });
  add_binary<booleans>(k, TENON_OP_ADD, [](auto a, auto b) { return Or(a, b); });
  add_binary<numbers, Signless>(k, TENON_OP_SUB, [](auto a, auto b) { return Sub(a, b); });
  add_binary<all_dtypes, Signless>(k, TENON_OP_MUL, [](auto a, auto b) { return Mul(a, b); });
  add_binary<floats>(k, TENON_OP_DIV, [](auto a, auto b) { return Div(a, b); }, 2);
  add_binary<all_dtypes>(k, TENON_OP_MAXIMUM, [](auto a, auto b) { return maximum(a, b); });
  add_binary<all_dtypes>(k, TENON_OP_MINIMUM, [](auto a, auto b) { return minimum(a, b); });
  add_binary<floats>(k, TENON_OP_RELU_BACKWARD, [](auto grad, auto result) {
    return IfThenZeroElse(Le(result, splat(result, 0)), grad);
  });
  add_unary<numbers>(k, TENON_OP_RELU, [](auto x) { return maximum(x, splat(x, 0)); });
  add_unary<numbers>(k, TENON_OP_NEG, [](auto x) { return negative(x); });
  add_unary<numbers>(k, TENON_OP_ABS, [](auto x) { return absolute(x); });
  add_unary<floats>(k, TENON_OP_FLOOR, [](auto x) { return with_sign_of(x, Floor(x)); });
  add_unary<floats>(k, TENON_OP_ROUND, [](auto x) { return with_sign_of(x, Round(x)); });
  add_unary<floats>(k, TENON_OP_SQRT, [](auto x) { return Sqrt(x); }, 2);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_arithmetic_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_arithmetic_kernels)(kernels);
}
#endif
