// One set of names for CUDA and, where the build defines TENON_GPU_HIP, for HIP. All that depends
// on the vendor's compiler is here, so that an ordinary one can run the kernels on an emulator.
#pragma once

#include <cmath>
#include <cstdint>

// GPU_API(Malloc) is cudaMalloc or hipMalloc.
#ifdef TENON_GPU_HIP
#include <hip/hip_runtime.h>
#define GPU_API(name) hip##name
#else
#include <cuda_runtime.h>
#define GPU_API(name) cuda##name
#endif

// GPU_FUNCTION marks what kernels call, and GPU_SHARED_FUNCTION what the host calls too. An
// emulator's headers define DYNAMIC_SHARED, which an ordinary compiler has no syntax for.
#if !defined(DYNAMIC_SHARED) && (defined(__CUDACC__) || defined(__HIP__))
#define DYNAMIC_SHARED(name) extern __shared__ __attribute__((aligned(16))) unsigned char name[]
#define GPU_FUNCTION __device__ inline __attribute__((always_inline))
#define GPU_SHARED_FUNCTION __host__ GPU_FUNCTION
#else
#define GPU_FUNCTION inline
#define GPU_SHARED_FUNCTION inline
#endif

// For long or rare code, which would otherwise be compiled again for each element of a pack.
#ifdef __NVCC__
#define GPU_CALLED_FUNCTION static __device__ __noinline__
#else
#define GPU_CALLED_FUNCTION static __device__ __attribute__((noinline))
#endif

namespace tenon::gpu {

using Error = GPU_API(Error_t);
using NativeStream = GPU_API(Stream_t);
using NativeEvent = GPU_API(Event_t);

/// Threads exchange registers in aligned groups of this many, on every GPU. A wavefront of 64 is
/// two such warps, so no kernel and no launch depends on the hardware's own width.
constexpr int kWarp = 32;

template <class T>
GPU_SHARED_FUNCTION constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
GPU_SHARED_FUNCTION constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

GPU_SHARED_FUNCTION constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The least power of two that is not below `n`.
GPU_SHARED_FUNCTION constexpr int64_t ceil_power_of_two(int64_t n) {
  int64_t power = 1;
  while (power < n) {
    power *= 2;
  }
  return power;
}

template <class To, class From>
GPU_SHARED_FUNCTION To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

// The rest is for .cu files.
#ifdef DYNAMIC_SHARED

template <class... Parameters>
Error launch_natively(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, size_t shared_bytes,
                      NativeStream stream, const Parameters&... arguments) {
#ifdef TENON_GPU_HIP
  // The launch has no status of its own, so an error that another library left would pass for it.
  static_cast<void>(hipGetLastError());
  hipLaunchKernelGGL(kernel, blocks, threads, shared_bytes, stream, arguments...);
  return hipGetLastError();
#else
  const cudaLaunchConfig_t config{blocks, threads, shared_bytes, stream, nullptr, 0};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
#endif
}

/// The `shared_bytes` of the launch, aligned to 16.
template <class T>
GPU_FUNCTION T* dynamic_shared() {
  DYNAMIC_SHARED(dynamic_shared_bytes);
  return reinterpret_cast<T*>(dynamic_shared_bytes);
}

/// The word of lane `source`, taken modulo kWarp. All threads of the warp must call this.
GPU_FUNCTION uint32_t shuffle_word(uint32_t word, int source) {
#ifdef TENON_GPU_HIP
  return __shfl(word, source & (kWarp - 1), kWarp);
#else
  return __shfl_sync(0xffffffffU, word, source, kWarp);
#endif
}

/// The word of the lane whose number differs in the bits of `mask`, which is below kWarp.
GPU_FUNCTION uint32_t shuffle_word_xor(uint32_t word, int mask) {
#ifdef TENON_GPU_HIP
  return __shfl_xor(word, mask, kWarp);
#else
  return __shfl_xor_sync(0xffffffffU, word, mask, kWarp);
#endif
}

/// Stores to device memory in one instruction, where nvcc would sometimes choose four.
template <class Block>
GPU_FUNCTION void store_whole(Block* address, const Block& block) {
#ifdef __NVCC__
  if constexpr (sizeof(Block) == 16) {
    __stwb(reinterpret_cast<uint4*>(address), bit_cast<uint4>(block));
  } else {
    *address = block;
  }
#else
  *address = block;
#endif
}

GPU_FUNCTION uint32_t multiply_high(uint32_t a, uint32_t b) {
  return static_cast<uint32_t>(uint64_t{a} * b >> 32);
}

GPU_FUNCTION uint64_t multiply_high(uint64_t a, uint64_t b) { return __umul64hi(a, b); }

GPU_FUNCTION float float16_value(uint16_t bits) {
#ifdef __NVCC__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return static_cast<float>(bit_cast<_Float16>(bits));
#endif
}

/// Two floats rounded to nearest even, as the halves of a word.
GPU_FUNCTION uint32_t float16_pair(float low, float high) {
#if defined(__NVCC__) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto round = [](float value) -> uint32_t {
#ifdef __NVCC__
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    return bit_cast<uint16_t>(static_cast<_Float16>(value));
#endif
  };
  return round(low) | round(high) << 16;
#endif
}

GPU_FUNCTION uint32_t bfloat16_pair(float low, float high) {
#if defined(__NVCC__) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto round = [](float value) -> uint32_t {
    const auto all = bit_cast<uint32_t>(value);
    return value != value ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16;
  };
  return round(low) | round(high) << 16;
#endif
}

/// a / b within 2 units in the last place.
GPU_FUNCTION float fast_divide(float a, float b) {
#ifdef __NVCC__
  float quotient;
  asm("div.full.f32 %0, %1, %2;" : "=f"(quotient) : "f"(a), "f"(b));
  return quotient;
#else
  return a / b;
#endif
}

GPU_FUNCTION double fast_divide(double a, double b) { return a / b; }

/// 1 / x within 1 unit in the last place, where both are normal numbers.
GPU_FUNCTION float fast_reciprocal(float x) {
#ifdef __NVCC__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

GPU_FUNCTION double fast_reciprocal(double x) { return 1 / x; }

GPU_FUNCTION float reciprocal_root(float x) { return rsqrtf(x); }
GPU_FUNCTION double reciprocal_root(double x) { return 1 / std::sqrt(x); }

/// exp(x), with an error that grows with |x| as if x had been rounded once more.
GPU_FUNCTION float fast_exp(float x) { return exp2f(x * 1.442695041F); }
GPU_FUNCTION double fast_exp(double x) { return std::exp(x); }

/// The same, but a subnormal result may be 0: for the terms of a sum that also has one near 1.
GPU_FUNCTION float term_exp(float x) {
#ifdef __NVCC__
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 1.442695041F));
  return x;
#else
  return fast_exp(x);
#endif
}

GPU_FUNCTION double term_exp(double x) { return std::exp(x); }

/// The greater one, or NaN if either is.
template <class T>
GPU_FUNCTION T max_or_nan(T a, T b) {
  // NOLINTNEXTLINE(misc-redundant-expression): it tests for NaN
  return a > b || a != a ? a : b;
}

#if defined(__NVCC__) && __CUDA_ARCH__ >= 800
template <>
GPU_FUNCTION float max_or_nan(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
#endif

#endif

}  // namespace tenon::gpu
