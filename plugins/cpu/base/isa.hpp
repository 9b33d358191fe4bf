// The instruction set that the kernels use, chosen once.
#pragma once

#include <string>

namespace tenon_cpu {

enum class Isa { baseline, avx2, avx512 };

// Set by choose_isa.
inline Isa isa = Isa::baseline;

// Takes the best that the processor has, or at most TENON_CPU_ISA. Throws for a bad value.
void choose_isa();

// Such as "AMD EPYC 9755 (avx512)".
std::string processor_description();

// A version is null if it was not compiled.
template <class Function>
Function* for_isa(Function* baseline, std::type_identity_t<Function*> avx2,
                  std::type_identity_t<Function*> avx512) {
  if (isa >= Isa::avx512 && avx512) {
    return avx512;
  }
  return isa >= Isa::avx2 && avx2 ? avx2 : baseline;
}

}  // namespace tenon_cpu

// The version of a function in HWY_NAMESPACE that suits `isa`. Unlike HWY_DYNAMIC_POINTER it keeps
// no state in libhwy, which the rest of the process shares.
#define TENON_CPU_FOR_ISA(function)                                               \
  ::tenon_cpu::for_isa(&HWY_STATIC_DISPATCH(function), HWY_CHOOSE_AVX2(function), \
                       HWY_CHOOSE_AVX3(function))
