// The type that a kernel computes in. The build defines one of three:
//
//   COMPUTE_INTEGER  long, for bool and every integer: storing it wraps it around
//   COMPUTE_FLOAT    float, also for the 16-bit floats
//   COMPUTE_DOUBLE   double, which only these modules may mention, as some GPUs lack it
#pragma once

#include "common.h"

#ifdef COMPUTE_INTEGER

typedef long Number;
#define LOWEST LONG_MIN
#define HIGHEST LONG_MAX

static Number number_of(ulong bits, uint dtype) { return integer_of(bits, dtype); }
static ulong bits_of(Number x, uint dtype) { return x; }

// Only unsigned arithmetic may overflow.
static Number plus(Number a, Number b) { return (ulong)a + (ulong)b; }
static Number minus(Number a, Number b) { return (ulong)a - (ulong)b; }
static Number times(Number a, Number b) { return (ulong)a * (ulong)b; }
static Number multiply_add(Number a, Number b, Number c) { return plus(times(a, b), c); }
static bool is_nan(Number x) { return false; }

#else

#ifdef COMPUTE_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double Number;
#else
typedef float Number;
#endif
#define LOWEST (-INFINITY)
#define HIGHEST INFINITY

static Number number_of(ulong bits, uint dtype) {
#ifdef COMPUTE_DOUBLE
  if (dtype == kFloat64) {
    return as_double(bits);
  }
#endif
  if (dtype == kFloat16) {
    const ushort narrow = bits;
    return vload_half(0, (const half*)&narrow);
  }
  return as_float((uint)bits << (dtype == kBfloat16 ? 16 : 0));
}

static ulong bits_of(Number x, uint dtype) {
#ifdef COMPUTE_DOUBLE
  if (dtype == kFloat64) {
    return as_ulong(x);
  }
#endif
  const float single = x;
  const uint bits = as_uint(single);
  if (dtype == kFloat16) {
    ushort narrow;
    vstore_half_rte(single, 0, (half*)&narrow);
    return narrow;
  }
  if (dtype == kBfloat16) {
    return (isnan(single) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  return bits;
}

static Number plus(Number a, Number b) { return a + b; }
static Number minus(Number a, Number b) { return a - b; }
static Number times(Number a, Number b) { return a * b; }
static Number multiply_add(Number a, Number b, Number c) { return fma(a, b, c); }
static bool is_nan(Number x) { return isnan(x); }

#endif

static Number load(const global void* data, uint dtype, long offset) {
  return number_of(load_bits(data, dtype, offset), dtype);
}

static void store(global void* data, uint dtype, long offset, Number x) {
  store_bits(data, dtype, offset, bits_of(x, dtype));
}

static Number load_input(const global void* data, const Input* input, long offset) {
  return number_of(input_bits(data, input, offset), input->dtype);
}

static Number maximum(Number a, Number b) { return a > b || is_nan(a) ? a : b; }
static Number minimum(Number a, Number b) { return a < b || is_nan(a) ? a : b; }

static Number combine(uint combiner, Number a, Number b) {
  return combiner == TENON_COMBINE_SUM    ? plus(a, b)
         : combiner == TENON_COMBINE_PROD ? times(a, b)
         : combiner == TENON_COMBINE_MAX  ? maximum(a, b)
                                          : minimum(a, b);
}

static Number identity_of(uint combiner) {
  return combiner == TENON_COMBINE_SUM    ? 0
         : combiner == TENON_COMBINE_PROD ? 1
         : combiner == TENON_COMBINE_MAX  ? LOWEST
                                          : HIGHEST;
}
