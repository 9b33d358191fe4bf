// What NVRTC and hiprtc know without a header. It comes before the source of every module, and is
// itself no part of the emulator's binary.
#pragma once

#include <emulator/module_links.hpp>

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses): the vendors' names

extern "C" {
inline emulator::ModuleLinks emulator_links __attribute__((used));

__attribute__((used)) inline void __ubsan_handle_type_mismatch_v1(const emulator::Site* source,
                                                                  void* /*address*/) {
  emulator_links.trap(emulator::kMisalignedAddress, "a misaligned access", *source);
}

#define EMULATOR_UNARY(name) \
  float name##f(float);      \
  double name(double);
#define EMULATOR_BINARY(name)  \
  float name##f(float, float); \
  double name(double, double);
// clang-format off
EMULATOR_UNARY(fabs) EMULATOR_UNARY(floor) EMULATOR_UNARY(rint) EMULATOR_UNARY(sqrt)
EMULATOR_UNARY(exp) EMULATOR_UNARY(expm1) EMULATOR_UNARY(log) EMULATOR_UNARY(log1p)
EMULATOR_UNARY(sin) EMULATOR_UNARY(cos) EMULATOR_UNARY(tanh) EMULATOR_UNARY(erf)
EMULATOR_UNARY(erfc) EMULATOR_BINARY(fmod) EMULATOR_BINARY(pow) EMULATOR_BINARY(atan2)
// clang-format on
}

#define __device__
#define __global__
// As in language.hpp.
#define __launch_bounds__(threads) \
  __attribute__((patchable_function_entry((threads) / 2, (threads) / 2)))
#define DYNAMIC_SHARED(name) unsigned char* const name = emulator_links.position->dynamic_shared

#define threadIdx (emulator_links.position->thread)
#define blockIdx (emulator_links.position->block)
#define blockDim (emulator_links.position->block_size)
#define gridDim (emulator_links.position->grid_size)

static inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

static inline void __syncthreads(emulator::Site site = emulator::Site()) {
  emulator_links.barrier(false, site);
}

template <class T>
static T emulator_butterfly(uint64_t mask, T value, int operand, int width, emulator::Site site) {
  static_assert(sizeof value >= 4, "the vendors shuffle nothing narrower");
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emulator_links.exchange(emulator::Exchange::butterfly, mask, bits, operand, width, site);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

#ifdef __HIPCC_RTC__
#define __shfl_xor(value, operand, width) \
  emulator_butterfly(~0ULL, value, operand, width, emulator::Site())
#else
#define __shfl_xor_sync(mask, value, operand, width) \
  emulator_butterfly(mask, value, operand, width, emulator::Site())
#endif

// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
