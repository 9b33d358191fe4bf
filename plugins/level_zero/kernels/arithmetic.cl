// The elementwise ops that take a few instructions. An op of one input ignores `b`.
#include "number.h"

#ifdef COMPUTE_INTEGER

static long power(long a, long b) {
  if (b < 0) {
    return a == 1 ? 1 : a != -1 ? 0 : b & 1 ? -1 : 1;
  }
  long result = 1;
  for (; b != 0; b >>= 1, a = times(a, a)) {
    result = b & 1 ? times(result, a) : result;
  }
  return result;
}

static long quotient(long a, long b) { return b == 0 || b == -1 ? minus(0, a) : a / b; }

#endif

static Number apply(uint op, Number a, Number b) {
  // clang-format off
  switch (op) {
    case TENON_OP_ADD:           return plus(a, b);
    case TENON_OP_SUB:           return minus(a, b);
    case TENON_OP_MUL:           return times(a, b);
    case TENON_OP_MAXIMUM:       return maximum(a, b);
    case TENON_OP_MINIMUM:       return minimum(a, b);
#ifdef COMPUTE_INTEGER
    case TENON_OP_DIV:           return quotient(a, b);
    case TENON_OP_FMOD:          return minus(a, times(quotient(a, b), b));
    case TENON_OP_POW:           return power(a, b);
    case TENON_OP_NEG:           return minus(0, a);
    case TENON_OP_ABS:           return a < 0 ? minus(0, a) : a;
    case TENON_OP_BITWISE_AND:   return a & b;
    case TENON_OP_BITWISE_OR:    return a | b;
    case TENON_OP_BITWISE_XOR:   return a ^ b;
    case TENON_OP_SHIFT_LEFT:    return (ulong)b < 64 ? (ulong)a << b : 0;
    case TENON_OP_SHIFT_RIGHT:   return a >> ((ulong)b < 64 ? b : 63);
#else
    case TENON_OP_DIV:           return a / b;
    case TENON_OP_NEG:           return -a;
    case TENON_OP_ABS:           return fabs(a);
    case TENON_OP_FLOOR:         return floor(a);
    case TENON_OP_ROUND:         return rint(a);
    case TENON_OP_SQRT:          return sqrt(a);
    case TENON_OP_RELU_BACKWARD: return b <= 0 ? 0 : a;
#endif
    case TENON_OP_RELU:
    default:                     return maximum(a, 0);
  }
  // clang-format on
}

KERNEL arithmetic(MapArguments arguments, Launch launch, global void* out, const global void* first,
                  const global void* second, global uint* claim, global FailureRecord* record) {
  const uint op = arguments.op;
  FOR_EACH_ELEMENT(i, &launch, arguments.walk.count) {
    const Offsets at = locate(&arguments.walk, i);
    const Number a = load_input(first, &arguments.inputs[0], at.of[1]);
    const Number b = load_input(second, &arguments.inputs[1], at.of[2]);
#ifdef COMPUTE_INTEGER
    if (b == 0 && (op == TENON_OP_DIV || op == TENON_OP_FMOD)) {
      report(&launch, claim, record, kDivisionByZero, 0, 0);
    }
#endif
    const ulong bits = op == TENON_OP_EQ   ? a == b
                       : op == TENON_OP_LT ? a < b
                                           : bits_of(apply(op, a, b), arguments.dtype);
    store_bits(out, arguments.dtype, at.of[0], bits);
  }
}
