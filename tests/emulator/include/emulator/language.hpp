// The part of the kernel language that CUDA and HIP share.
#pragma once

#include <math.h>
#include <string.h>

#include <emulator/threads.hpp>
#include <type_traits>

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses): the vendors' names

#define __host__
#define __device__
#define __global__

// An attribute cannot be read at run time, but this one leaves a trace: that many no-ops before the
// function. See launch_bound(). Clang, which only lints this, takes no template argument there.
#ifdef __clang__
#define __launch_bounds__(...)
#else
#define __launch_bounds__(threads, ...) \
  __attribute__((patchable_function_entry((threads) / 2, (threads) / 2)))
#endif

// Blocks run one after another, so a static variable serves them all.
#define EMULATOR_SHARED_NUMBERED(number)                    \
  static ::emulator::SharedMarker emulator_marker_##number; \
  ::emulator::enter(emulator_marker_##number);              \
  static
#define EMULATOR_SHARED(number) EMULATOR_SHARED_NUMBERED(number)
#define __shared__ EMULATOR_SHARED(__COUNTER__)
#define DYNAMIC_SHARED(name) unsigned char* const name = ::emulator::position.dynamic_shared

using dim3 = emulator::Dim3;
inline constexpr const dim3& threadIdx = emulator::position.thread;
inline constexpr const dim3& blockIdx = emulator::position.block;
inline constexpr const dim3& blockDim = emulator::position.block_size;
inline constexpr const dim3& gridDim = emulator::position.grid_size;
inline constexpr const int& warpSize = emulator::position.warp_size;

// ---- Waiting

inline void __syncthreads(emulator::Site site = emulator::Site()) {
  emulator::barrier(false, site);
}

inline int __syncthreads_count(int predicate, emulator::Site site = emulator::Site()) {
  return emulator::barrier(predicate != 0, site);
}

inline void __threadfence() {}
inline void __threadfence_system() {}

namespace emulator {

template <class T>
auto shuffle(Exchange kind, uint64_t mask, T narrow, int operand, int width, Site site) {
  static_assert(std::is_arithmetic_v<T>);
  auto value = +narrow;
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = exchange(kind, mask, bits, operand, width, site);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// ---- Atomics. No other thread runs between two waits, but the host may be reading.

template <class T>
T replace(T* address, T value) {
  T old;
  __atomic_exchange(address, &value, &old, __ATOMIC_SEQ_CST);
  return old;
}

}  // namespace emulator

template <class T>
T atomicExch(T* address, std::type_identity_t<T> value) {
  return emulator::replace(address, value);
}

template <class T>
T atomicCAS(T* address, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return *address == expected ? emulator::replace(address, value) : *address;
}

template <class T>
T atomicAdd(T* address, std::type_identity_t<T> value) {
  return emulator::replace<T>(address, *address + value);
}

// ---- Arithmetic that <math.h> lacks

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return static_cast<__uint128_t>(a) * b >> 64;
}

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)
