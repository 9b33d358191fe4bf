// What every kernel uses: its place in the grid, offsets, and elements as bits.
#pragma once

#include <tenon/ops.h>

#include "arguments.h"

#define KERNEL kernel __attribute__((reqd_work_group_size(kGroupSize, 1, 1))) void

static ulong group_of(const Launch* launch) { return launch->first_group + get_group_id(0); }

// Loops over this work-item's share of the numbers below `count`.
#define FOR_EACH_ELEMENT(i, launch, count)                                       \
  for (ulong i = group_of(launch) * kGroupElements + get_local_id(0),            \
             end = min((ulong)(count), (group_of(launch) + 1) * kGroupElements); \
       i < end; i += kGroupSize)

typedef struct {
  long of[kMaxOperands];
} Offsets;

// Unrolled, since indexing an argument by a variable would copy it to private memory.
static Offsets locate(const Walk* walk, ulong index) {
  Offsets offsets = {{0}};
#pragma unroll
  for (uint d = 0; d < kMaxRank; ++d) {
    const Dimension* dimension = &walk->dimensions[d];
    const bool outermost = d + 1 == walk->rank || d + 1 == kMaxRank;
    ulong outer = 0;
    if (!outermost) {
      outer = walk->count <= 1UL << 31
                  ? (mul_hi((uint)index, dimension->magic) + (uint)index) >> dimension->shift
                  : index / dimension->size;
    }
    const long coordinate = index - outer * dimension->size;
    offsets.of[0] += coordinate * dimension->strides[0];
    offsets.of[1] += coordinate * dimension->strides[1];
    offsets.of[2] += coordinate * dimension->strides[2];
    offsets.of[3] += coordinate * dimension->strides[3];
    if (outermost) {
      break;
    }
    index = outer;
  }
  return offsets;
}

// A dtype is the same for a whole launch, so these branches never diverge.

// Any bool comes as 0 or 1.
static ulong load_bits(const global void* data, uint dtype, long offset) {
  if (dtype == kFloat32 || dtype == kInt32) {
    return ((const global uint*)data)[offset];
  }
  if (dtype == kFloat64 || dtype == kInt64) {
    return ((const global ulong*)data)[offset];
  }
  if (dtype > kInt8) {
    return ((const global ushort*)data)[offset];
  }
  const uchar byte = ((const global uchar*)data)[offset];
  return dtype == kBool ? byte != 0 : byte;
}

static void store_bits(global void* data, uint dtype, long offset, ulong bits) {
  if (dtype == kFloat32 || dtype == kInt32) {
    ((global uint*)data)[offset] = bits;
  } else if (dtype == kFloat64 || dtype == kInt64) {
    ((global ulong*)data)[offset] = bits;
  } else if (dtype > kInt8) {
    ((global ushort*)data)[offset] = bits;
  } else {
    ((global uchar*)data)[offset] = dtype == kBool ? bits != 0 : bits;
  }
}

static ulong input_bits(const global void* data, const Input* input, long offset) {
  return input->is_scalar ? input->scalar : load_bits(data, input->dtype, offset);
}

static long integer_of(ulong bits, uint dtype) {
  return dtype == kInt32   ? (int)bits
         : dtype == kInt16 ? (short)bits
         : dtype == kInt8  ? (char)bits
                           : (long)bits;
}

// A number that orders elements as sort and argmax do: NaN is greatest, and -0 equals 0.
static ulong key_of(ulong bits, uint dtype) {
  const ulong middle = 1UL << 63;
  if (dtype < kFloat16) {
    return integer_of(bits, dtype) ^ middle;
  }
  const ulong sign = dtype == kFloat64 ? middle : dtype == kFloat32 ? 1UL << 31 : 1UL << 15;
  const ulong infinity = dtype == kFloat64    ? 0x7ffUL << 52
                         : dtype == kFloat32  ? 0x7f800000
                         : dtype == kBfloat16 ? 0x7f80
                                              : 0x7c00;
  const ulong magnitude = bits & (sign - 1);
  return magnitude > infinity ? ULONG_MAX : bits & sign ? middle - magnitude : middle + magnitude;
}

// Keeps the stream's first failure. `claim` is device memory, since not every GPU has atomics on
// the host's. It lets one work-item of the launch through, and launches never overlap.
static void report(const Launch* launch, volatile global uint* claim,
                   volatile global FailureRecord* record, uint status, long index, long size) {
  if (*claim != launch->serial && atomic_xchg(claim, launch->serial) != launch->serial &&
      record->status == 0) {
    record->op_name = launch->op_name;
    record->index = index;
    record->size = size;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    record->status = status;
  }
}
