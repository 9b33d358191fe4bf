// iota and random_bits. A work-item writes four elements in a row: one block of Philox.
#include "common.h"

static uint4 philox(ulong seed, ulong counter) {
  uint4 x = (uint4)((uint)counter, (uint)(counter >> 32), 0, 0);
  uint2 key = (uint2)((uint)seed, (uint)(seed >> 32));
  for (int round = 0; round < 10; ++round) {
    x = (uint4)(mul_hi(0xcd9e8d57U, x.z) ^ x.y ^ key.x, 0xcd9e8d57U * x.z,
                mul_hi(0xd2511f53U, x.x) ^ x.w ^ key.y, 0xd2511f53U * x.x);
    key += (uint2)(0x9e3779b9U, 0xbb67ae85U);
  }
  return x;
}

KERNEL generate(GenerateArguments arguments, Launch launch, global void* out) {
  const ulong block = group_of(&launch) * kGroupSize + get_local_id(0);
  const ulong end = min(4 * block + 4, arguments.count);
  const bool random = arguments.op == TENON_OP_RANDOM_BITS;
  uint4 words = random && 4 * block < end ? philox(arguments.seed, arguments.offset + block) : 0;
  for (ulong i = 4 * block; i < end; ++i, words = words.yzwx) {
    store_bits(out, arguments.dtype, (long)i * arguments.stride, random ? words.x : i);
  }
}
