// The ops without inputs.
#include "base/launch.hpp"
#include "base/walk.hpp"

namespace tenon::gpu {
namespace {

template <class Raw>
__global__ void __launch_bounds__(kBlock) fill_kernel(const Walk<1> walk, Raw value) {
  if (own_item() < walk.packing.items) {
    Cursor<1, kPackSize<Raw>>(walk, own_item()).store(0, Pack<Raw>::filled(value));
  }
}

void fill(const TenonCall& call) {
  const uint64_t bits = element_bits(call.attrs[TENON_FILL_VALUE], call.dtype);
  dispatch_size(element_size(call.outputs[0]), [&]<class Raw>(Raw) {
    const Walk<1> walk({call.outputs[0]}, kPackSize<Raw>);
    launch(call, fill_kernel<Raw>, thread_for_each(walk.packing.items), walk,
           static_cast<Raw>(bits));
  });
}

template <class T>
__global__ void __launch_bounds__(kBlock) iota_kernel(const Walk<1> walk) {
  if (own_item() >= walk.packing.items) {
    return;
  }
  const Cursor<1, kWidth<T>> cursor(walk, own_item());
  int64_t values[kWidth<T>];
#pragma unroll
  for (int k = 0; k < kWidth<T>; ++k) {
    values[k] = cursor.position(k);
  }
  cursor.template store_as<T>(0, values);
}

void iota(const TenonCall& call) {
  dispatch<TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64)>(call.dtype, [&]<class T>(T) {
    const Walk<1> walk({call.outputs[0]}, kWidth<T>);
    launch(call, iota_kernel<T>, thread_for_each(walk.packing.items), walk);
  });
}

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
GPU_FUNCTION Pack<uint32_t> philox(uint64_t seed, uint64_t counter) {
  uint32_t x[4] = {static_cast<uint32_t>(counter), static_cast<uint32_t>(counter >> 32), 0, 0};
#pragma unroll
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t a = x[0] * uint64_t{0xd2511f53};
    const uint64_t b = x[2] * uint64_t{0xcd9e8d57};
    x[0] = static_cast<uint32_t>(b >> 32 ^ x[1] ^ (seed + round * 0x9e3779b9));
    x[1] = static_cast<uint32_t>(b);
    x[2] = static_cast<uint32_t>(a >> 32 ^ x[3] ^ ((seed >> 32) + round * 0xbb67ae85));
    x[3] = static_cast<uint32_t>(a);
  }
  return {{x[0], x[1], x[2], x[3]}};
}

__global__ void __launch_bounds__(kBlock)
    random_bits_kernel(uint32_t* out, int64_t size, int64_t stride, uint64_t seed,
                       uint64_t offset) {
  const int64_t first = own_item() * 4;
  const Pack<uint32_t> words = philox(seed, offset + own_item());
  if (stride == 1 && first + 4 <= size && is_aligned(out, sizeof words)) {
    words.store(out + first);
    return;
  }
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if (first + k < size) {
      out[(first + k) * stride] = words.get(k);
    }
  }
}

void random_bits(const TenonCall& call) {
  const DLTensor& out = call.outputs[0]->dl;
  launch(call, random_bits_kernel, thread_for_each(ceil_div(out.shape[0], 4)),
         data<uint32_t>(call.outputs[0]), out.shape[0], out.strides[0],
         call.attrs[TENON_RANDOM_BITS_SEED].as.i, call.attrs[TENON_RANDOM_BITS_OFFSET].as.i);
}

const Registration entries = {
    strided<fill>(TENON_OP_FILL, kAll),
    strided<iota>(TENON_OP_IOTA, TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64)),
    strided<random_bits>(TENON_OP_RANDOM_BITS, TENON_DTYPE(TENON_INT32)),
};

}  // namespace
}  // namespace tenon::gpu
