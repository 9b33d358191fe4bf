#include "fused/expressions.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <tenon/sdk/dtypes.hpp>

#include "fused/text.hpp"

namespace tenon::gpu {
namespace {

constexpr std::string_view kPrelude = R"(
typedef unsigned long long u64;
typedef long long i64;
#define FUNCTION static __device__ inline
#ifndef DYNAMIC_SHARED
#define DYNAMIC_SHARED(name) extern __shared__ __attribute__((aligned(16))) unsigned char name[]
#endif
#if defined(__HIP__) || defined(__HIPCC_RTC__)
#define SHUFFLE_XOR(value, mask) __shfl_xor(value, mask, 32)
#else
#define SHUFFLE_XOR(value, mask) __shfl_xor_sync(0xffffffffu, value, mask, 32)
#endif

#ifdef __CUDA_ARCH__
FUNCTION float from_float16(unsigned short x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
FUNCTION unsigned short to_float16(float x) {
  unsigned short y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
#else
FUNCTION float from_float16(unsigned short x) { return (float)__builtin_bit_cast(_Float16, x); }
FUNCTION unsigned short to_float16(float x) {
#ifdef __HIP_DEVICE_COMPILE__
  // Otherwise a product and this cast become one instruction, which rounds once.
  asm("" : "+v"(x));
#endif
  return __builtin_bit_cast(unsigned short, (_Float16)x);
}
#endif
FUNCTION float from_bfloat16(unsigned short x) { return __uint_as_float((unsigned)x << 16); }
FUNCTION unsigned short to_bfloat16(float x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  unsigned short y;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
#else
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

FUNCTION u64 integer_power(i64 base, i64 exponent) {
  u64 power = exponent >= 0 || base == 1 || base == -1;
  for (u64 square = base, bits = exponent; bits != 0 && power != 0; bits >>= 1) {
    power *= bits & 1 ? square : 1;
    square *= square;
  }
  return power;
}
// `decay` is exp(-|x|).
template <class T> FUNCTION T logistic(T x, T decay) { return (x < 0 ? decay : 1) / (1 + decay); }

template <class T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Pack { T at[4]; };

// Gives the same bits to all of an aligned group of threads: part of a warp, or the block.
// A wavefront of 64 is two warps.
template <int kTeam, class T, class Combine> FUNCTION T across(T value, Combine combine) {
#pragma unroll
  for (int mask = 1; mask < kTeam && mask < 32; mask *= 2) {
    const T other = (T)SHUFFLE_XOR(+value, mask);
    value = threadIdx.x & mask ? combine(other, value) : combine(value, other);
  }
  if (kTeam > 32) {
    DYNAMIC_SHARED(shared_bytes);
    T* const parts = (T*)shared_bytes;
    __syncthreads();
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = value;
    __syncthreads();
    value = parts[0];
    for (int warp = 1; warp < kTeam / 32; ++warp) value = combine(value, parts[warp]);
  }
  return value;
}
)";

/// $0 to $2 are the arguments. For a float, $3 is the suffix of <math.h>'s functions. For an
/// integer, $3 is the unsigned type that it is computed in, and $4 that one's width.
struct Spelling {
  uint32_t op;
  const char* of_floats;
  const char* of_integers = nullptr;
  bool takes_bool = false;
};

constexpr Spelling kSpellings[] = {
    {TENON_OP_ADD, "$0 + $1", "($3)$0 + ($3)$1", true},
    {TENON_OP_SUB, "$0 - $1", "($3)$0 - ($3)$1"},
    {TENON_OP_MUL, "$0 * $1", "($3)$0 * ($3)$1", true},
    {TENON_OP_DIV, "$0 / $1"},
    {TENON_OP_FMOD, "fmod$3($0, $1)"},
    {TENON_OP_POW, "pow$3($0, $1)", "integer_power($0, $1)"},
    {TENON_OP_ATAN2, "atan2$3($0, $1)"},
    {TENON_OP_MAXIMUM, "$0 > $1 || $0 != $0 ? $0 : $1", "$0 > $1 ? $0 : $1", true},
    {TENON_OP_MINIMUM, "$0 < $1 || $0 != $0 ? $0 : $1", "$0 < $1 ? $0 : $1", true},
    {TENON_OP_EQ, "$0 == $1", "$0 == $1", true},
    {TENON_OP_LT, "$0 < $1", "$0 < $1", true},
    {TENON_OP_WHERE, "$0 ? $1 : $2", "$0 ? $1 : $2", true},
    {TENON_OP_BITWISE_AND, nullptr, "$0 & $1", true},
    {TENON_OP_BITWISE_OR, nullptr, "$0 | $1", true},
    {TENON_OP_BITWISE_XOR, nullptr, "$0 ^ $1", true},
    {TENON_OP_SHIFT_LEFT, nullptr, "($3)$1 < $4 ? ($3)$0 << $1 : 0"},
    {TENON_OP_SHIFT_RIGHT, nullptr, "$0 >> (($3)$1 < $4 ? $1 : $4 - 1)"},
    {TENON_OP_FLOOR, "floor$3($0)"},
    {TENON_OP_ROUND, "rint$3($0)"},
    {TENON_OP_SQRT, "sqrt$3($0)"},
    {TENON_OP_EXP, "exp$3($0)"},
    {TENON_OP_EXPM1, "expm1$3($0)"},
    {TENON_OP_LOG, "log$3($0)"},
    {TENON_OP_LOG1P, "log1p$3($0)"},
    {TENON_OP_SIN, "sin$3($0)"},
    {TENON_OP_COS, "cos$3($0)"},
    {TENON_OP_TANH, "tanh$3($0)"},
    {TENON_OP_ERF, "erf$3($0)"},
    {TENON_OP_ERFC, "erfc$3($0)"},
    {TENON_OP_NEG, "-$0", "-($3)$0"},
    {TENON_OP_ABS, "fabs$3($0)", "(i64)$0 < 0 ? -($3)$0 : ($3)$0"},
    {TENON_OP_RELU, "$0 < 0 ? 0 : $0", "(i64)$0 < 0 ? 0 : $0"},
    {TENON_OP_RELU_BACKWARD, "$1 <= 0 ? 0 : $0"},
    {TENON_OP_SIGMOID, "logistic($0, exp$3(-fabs$3($0)))"},
};

bool is_half(uint32_t dtype) { return dtype == TENON_FLOAT16 || dtype == TENON_BFLOAT16; }

const char* pattern_of(uint32_t op, uint32_t dtype) {
  for (const Spelling& spelling : kSpellings) {
    if (spelling.op == op && !is_half(dtype) && (dtype != TENON_BOOL || spelling.takes_bool)) {
      return sdk::is_float(dtype) ? spelling.of_floats : spelling.of_integers;
    }
  }
  return nullptr;
}

}  // namespace

std::string_view prelude() { return kPrelude; }

int32_t has_expression(uint32_t op, uint32_t dtype) {
  return dtype <= TENON_FLOAT64 && (op == TENON_OP_COPY || pattern_of(op, dtype) != nullptr);
}

const char* stored_type(uint32_t dtype) {
  // In the order of the dtypes' numbers.
  constexpr const char* kNames[] = {
      "unsigned char", "unsigned char",  "signed char",    "short", "int",
      "i64",           "unsigned short", "unsigned short", "float", "double"};
  return kNames[dtype];
}

const char* value_type(uint32_t dtype) { return dtype == TENON_BOOL ? "bool" : stored_type(dtype); }

std::string constant_expression(uint32_t dtype, const TenonAttr& value) {
  // By their bits, since there is no literal for an infinity, a NaN or the lowest integer.
  if (dtype == TENON_FLOAT32) {
    return filled("__uint_as_float($0u)", std::bit_cast<uint32_t>(static_cast<float>(value.as.f)));
  }
  if (dtype == TENON_FLOAT64) {
    return filled("__longlong_as_double((i64)$0ull)", std::bit_cast<uint64_t>(value.as.f));
  }
  return filled("($0)$1ull", value_type(dtype), static_cast<uint64_t>(value.as.i));
}

std::string cast_expression(uint32_t from, uint32_t to, const std::string& x) {
  if (from == to) {
    return x;
  }
  if (is_half(from) || is_half(to)) {
    const bool brain = from == TENON_BFLOAT16 || to == TENON_BFLOAT16;
    return filled("$0_$1float16($2)", is_half(from) ? "from" : "to", brain ? "b" : "", x);
  }
  if (to == TENON_BOOL) {
    return x + " != 0";
  }
  if (sdk::is_float(from) && !sdk::is_float(to)) {
    // C++ leaves a cast out of range undefined, and the contract only its value.
    const bool wide = to == TENON_INT64;
    return filled("($0)($1 >= -$2 && $1 < $2 ? ($3)$1 : 0)", value_type(to), x,
                  wide ? "9223372036854775808.0f" : "2147483648.0f", wide ? "i64" : "int");
  }
  return filled("($0)$1", value_type(to), x);
}

std::string op_expression(uint32_t op, uint32_t dtype, const std::string& a, const std::string& b,
                          const std::string& c) {
  const char* pattern = pattern_of(op, dtype);
  if (pattern == nullptr) {
    throw sdk::Failure(TENON_FAILED, filled("a fused kernel has op $0 in dtype $1", op, dtype));
  }
  if (sdk::is_float(dtype)) {
    return filled(pattern, a, b, c, dtype == TENON_FLOAT32 ? "f" : "");
  }
  const bool wide = dtype == TENON_INT64;
  return filled("($0)($1)", value_type(dtype),
                filled(pattern, a, b, c, wide ? "u64" : "unsigned", wide ? 64 : 32));
}

std::optional<std::string> simple_power(double exponent, const std::string& x) {
  constexpr std::pair<double, const char*> kForms[] = {
      {1, "$0"},      {2, "$0 * $0"},           {3, "$0 * $0 * $0"}, {4, "$0 * $0 * ($0 * $0)"},
      {-1, "1 / $0"}, {-2, "1 / $0 * (1 / $0)"}};
  for (const auto& [known, form] : kForms) {
    if (known == exponent) {
      return filled(form, x);
    }
  }
  return std::nullopt;
}

std::string combined_expression(uint32_t combiner, uint32_t dtype, const std::string& a,
                                const std::string& b) {
  constexpr uint32_t kOps[] = {TENON_OP_ADD, TENON_OP_MUL, TENON_OP_MAXIMUM, TENON_OP_MINIMUM};
  return op_expression(combiner < std::size(kOps) ? kOps[combiner] : 0, dtype, a, b);
}

std::string neutral_expression(uint32_t combiner, uint32_t dtype) {
  if (combiner == TENON_COMBINE_SUM || combiner == TENON_COMBINE_PROD) {
    return combiner == TENON_COMBINE_SUM ? "0" : "1";
  }
  const bool lowest = combiner == TENON_COMBINE_MAX;
  if (sdk::is_float(dtype)) {
    return constant_expression(dtype, {TENON_ATTR_FLOAT, 0, {.f = lowest ? -HUGE_VAL : HUGE_VAL}});
  }
  const int64_t value = sdk::dispatch(dtype, [&]<class T>(T) -> int64_t {
    if constexpr (std::is_integral_v<T>) {
      return lowest ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
    } else {
      return lowest ? 0 : 1;
    }
  });
  return constant_expression(dtype, {TENON_ATTR_INT, 0, {.i = value}});
}

}  // namespace tenon::gpu
