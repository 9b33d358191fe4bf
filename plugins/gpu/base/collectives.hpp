// What the threads of a warp or of a block work out together. Blocks have one dimension, and a
// multiple of kWarp threads. The order of every combination is fixed, so results repeat exactly.
#pragma once

#include <type_traits>

#include "base/platform.hpp"

namespace tenon::gpu {

/// Integers wrap around, which C++ promises only of unsigned ones.
template <class T>
GPU_FUNCTION auto wrapping(T x) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<std::make_unsigned_t<T>>(x);
  } else {
    return x;
  }
}

struct Sum {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) + wrapping(b));
  }
};

struct Product {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) * wrapping(b));
  }
};

/// NaN if either is.
struct Max {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return max_or_nan(a, b);
  }
};

struct Min {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    // NOLINTNEXTLINE(misc-redundant-expression): it tests for NaN
    return a < b || a != a ? a : b;
  }
};

GPU_FUNCTION int lane() { return static_cast<int>(threadIdx.x % kWarp); }

template <class T, class Move>
GPU_FUNCTION T move_words(T value, Move move) {
  struct Words {
    uint32_t at[sizeof(T) / 4];
  };
  auto words = bit_cast<Words>(value);
#pragma unroll
  for (uint32_t& word : words.at) {
    word = move(word);
  }
  return bit_cast<T>(words);
}

/// The value of lane `source`, modulo kWarp. T is any plain type of whole words. As in all that
/// follows, every thread of the warp must make the call.
template <class T>
GPU_FUNCTION T shuffle(T value, int source) {
  return move_words(value, [=](uint32_t word) { return shuffle_word(word, source); });
}

template <class T>
GPU_FUNCTION T shuffle_xor(T value, int mask) {
  return move_words(value, [=](uint32_t word) { return shuffle_word_xor(word, mask); });
}

/// Combines the values of each aligned group of `lanes`, a power of two, and gives all of its
/// threads the result. `combine` is commutative.
template <class T, class Combine>
GPU_FUNCTION T warp_reduce(T value, Combine combine, int lanes = kWarp) {
  for (int mask = lanes / 2; mask > 0; mask /= 2) {
    value = combine(value, shuffle_xor(value, mask));
  }
  return value;
}

/// As warp_reduce, for groups of any power of two of threads up to the block. Every thread of the
/// block must make the call.
template <class T, class Combine>
static GPU_FUNCTION T group_reduce(T value, Combine combine, int threads) {
  value = warp_reduce(value, combine, smaller(threads, kWarp));
  if (threads <= kWarp) {
    return value;
  }
  __shared__ T of_warp[1024 / kWarp];
  const int warps = threads / kWarp;
  const int warp = static_cast<int>(threadIdx.x / kWarp);
  __syncthreads();  // an earlier call may still be reading
  if (lane() == 0) {
    of_warp[warp] = value;
  }
  __syncthreads();
  return warp_reduce(of_warp[(warp & -warps) + (lane() & (warps - 1))], combine, warps);
}

/// For a block of a power of two of threads.
template <class T, class Combine>
static GPU_FUNCTION T block_reduce(T value, Combine combine) {
  return group_reduce(value, combine, static_cast<int>(blockDim.x));
}

/// Combines the values of the block's threads whose numbers are equal modulo `across`, and gives
/// all of them the result. `across` is a power of two, and the block one of at most `max_threads`.
template <int max_threads, class T, class Combine>
GPU_CALLED_FUNCTION T interleaved_reduce(T value, Combine combine, int across) {
  for (int mask = across; mask < kWarp; mask *= 2) {
    value = combine(value, shuffle_xor(value, mask));
  }
  const unsigned step = larger(across, kWarp);
  if (step == blockDim.x) {
    return value;
  }
  __shared__ T of_thread[max_threads];
  __syncthreads();  // an earlier call may still be reading
  of_thread[threadIdx.x] = value;
  __syncthreads();
  const unsigned first = threadIdx.x & (step - 1);
  value = of_thread[first];
#pragma unroll 1
  for (unsigned other = first + step; other < blockDim.x; other += step) {
    value = combine(value, of_thread[other]);
  }
  return value;
}

/// Whether this block is the last of `blocks` to make this call with `counter`, one of the stream's
/// arrivals. If so, it sees all that the others wrote before their calls.
static GPU_FUNCTION bool arrives_last(uint32_t* counter, uint32_t blocks) {
  __shared__ bool is_last;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    is_last = atomicAdd(counter, 1U) == blocks - 1;
    if (is_last) {
      *counter = 0;
    }
  }
  __syncthreads();
  __threadfence();
  return is_last;
}

}  // namespace tenon::gpu
