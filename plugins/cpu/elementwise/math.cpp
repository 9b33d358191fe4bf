// Elementary functions, elementwise.
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/math.cpp"
#include <hwy/foreach_target.h>

#include "elementwise/vector_op-inl.hpp"
#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {

void add_math_kernels(KernelList& k) {
  add_unary<floats>(k, TENON_OP_EXP, [](auto x) { return exp(x); }, 3);
  add_unary<floats>(k, TENON_OP_LOG, [](auto x) { return log(x); }, 3);
  add_unary<floats>(k, TENON_OP_TANH, [](auto x) { return tanh(x); }, 4);
  add_unary<floats>(k, TENON_OP_ERF, [](auto x) { return erf(x); }, 4);
  add_unary<floats>(k, TENON_OP_SIGMOID, [](auto x) { return sigmoid(x); }, 4);
  add_unary<floats>(k, TENON_OP_EXPM1, [](auto x) { return sleef::expm1(x); }, 12);
  add_unary<floats>(k, TENON_OP_LOG1P, [](auto x) { return log1p(x); }, 5);
  add_unary<floats>(k, TENON_OP_SIN, [](auto x) { return sin(x); }, 4);
  add_unary<floats>(k, TENON_OP_COS, [](auto x) { return cos(x); }, 4);
  add_unary<floats>(k, TENON_OP_ERFC, [](auto x) { return sleef::erfc(x); }, 24);
  add_binary<floats>(k, TENON_OP_POW, [](auto a, auto b) { return pow(a, b); }, 12);
  add_binary<floats>(k, TENON_OP_ATAN2, [](auto a, auto b) { return sleef::atan2(a, b); }, 24);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_math_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_math_kernels)(kernels);
}
#endif
