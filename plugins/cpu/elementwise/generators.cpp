// Ops whose element i is a function of i: iota and random_bits.
#include "base/threads.hpp"
#include "base/view.hpp"
#include "kernels.hpp"
#include "simd/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/generators.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// Calls `write(target, start, size)` for consecutive elements. `start` is a multiple of 1024.
template <class T, class Write>
void generate(const TenonTensor& output, int cost, const Write& write) {
  constexpr int64_t chunk = 1024;
  const int64_t size = output.dl.shape[0];
  const int64_t stride = size == 1 ? 1 : output.dl.strides[0];
  const int64_t chunks = ceil_div(size, chunk);
  parallel_for(threads_for(chunks, size * cost), chunks, [&](int, int64_t begin, int64_t end) {
    alignas(64) T buffer[chunk];
    for (int64_t start = begin * chunk; start < end * chunk; start += chunk) {
      const int64_t count = std::min(chunk, size - start);
      T* target = data_of<T>(output) + start * stride;
      write(stride == 1 ? target : buffer, start, count);
      if (stride != 1) {
        move_tile(target, {0, stride}, buffer, {0, 1}, 1, count, sizeof(T));
      }
    }
  });
}

template <class T>
TenonStatus run_iota(const TenonCall* call) noexcept {
  generate<T>(*call->outputs[0], 1, [](T* target, int64_t start, int64_t size) {
    const Tag<T> d;
    for_each_vector<T>(size, [&](int64_t i, auto count) {
      store(Add(Iota(d, 0), Set(d, static_cast<T>(start + i))), target + i, count);
    });
  });
  return TENON_OK;
}

constexpr int64_t philox_words = 4 * lanes<uint64_t>;

// Philox4x32-10 for one counter in each lane. A word lives in the low half of a 64-bit lane, where
// one multiplication gives both halves of its product; the high halves are ignored.
HWY_INLINE void philox(uint64_t seed, uint64_t first_counter, uint32_t* target) {
  const Tag<uint64_t> d;
  const Tag<uint32_t> words;
  auto c0 = Add(Iota(d, 0), Set(d, first_counter));
  auto c1 = hn::ShiftRight<32>(c0);
  auto c2 = Zero(d);
  auto c3 = Zero(d);
  auto key0 = static_cast<uint32_t>(seed);
  auto key1 = static_cast<uint32_t>(seed >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    const auto product0 = MulEven(BitCast(words, c0), Set(words, 0xD2511F53));
    const auto product1 = MulEven(BitCast(words, c2), Set(words, 0xCD9E8D57));
    c0 = Xor3(hn::ShiftRight<32>(product1), c1, BitCast(d, Set(words, key0)));
    c2 = Xor3(hn::ShiftRight<32>(product0), c3, BitCast(d, Set(words, key1)));
    c1 = product1;
    c3 = product0;
  }
  const auto pair = [&](auto low, auto high) {
    return BitCast(d, InterleaveEven(words, BitCast(words, low), BitCast(words, high)));
  };
  const auto first = pair(c0, c1);
  const auto second = pair(c2, c3);
  store(BitCast(words, InterleaveWholeLower(d, first, second)), target);
  store(BitCast(words, InterleaveWholeUpper(d, first, second)), target + lanes<uint32_t>);
}

TenonStatus run_random_bits(const TenonCall* call) noexcept {
  const uint64_t seed = call->attrs[TENON_RANDOM_BITS_SEED].as.i;
  const uint64_t offset = call->attrs[TENON_RANDOM_BITS_OFFSET].as.i;
  generate<uint32_t>(*call->outputs[0], 4, [=](uint32_t* target, int64_t start, int64_t size) {
    for (int64_t i = 0; i < size; i += philox_words) {
      uint32_t last[philox_words];
      const bool whole = i + philox_words <= size;
      philox(seed, offset + (start + i) / 4, whole ? target + i : last);
      if (!whole) {
        std::copy_n(last, size - i, target + i);
      }
    }
  });
  return TENON_OK;
}

}  // namespace

void add_generator_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_IOTA, TENON_DTYPE(TENON_INT32), run_iota<int32_t>);
  add_kernel(kernels, TENON_OP_IOTA, TENON_DTYPE(TENON_INT64), run_iota<int64_t>);
  add_kernel(kernels, TENON_OP_RANDOM_BITS, TENON_DTYPE(TENON_INT32), run_random_bits);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_generator_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_generator_kernels)(kernels);
}
#endif
