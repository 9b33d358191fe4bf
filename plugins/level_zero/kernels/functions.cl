// The functions of <math.h>. They are apart from arithmetic, which would pay for their registers.
#include "number.h"

static Number sigmoid(Number x) {
  const Number small = exp(-fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

static Number apply(uint op, Number a, Number b) {
  // clang-format off
  switch (op) {
    case TENON_OP_FMOD:  return fmod(a, b);
    case TENON_OP_POW:   return pow(a, b);
    case TENON_OP_ATAN2: return atan2(a, b);
    case TENON_OP_EXP:   return exp(a);
    case TENON_OP_EXPM1: return expm1(a);
    case TENON_OP_LOG:   return log(a);
    case TENON_OP_LOG1P: return log1p(a);
    case TENON_OP_SIN:   return sin(a);
    case TENON_OP_COS:   return cos(a);
    case TENON_OP_TANH:  return tanh(a);
    case TENON_OP_ERF:   return erf(a);
    case TENON_OP_ERFC:  return erfc(a);
    case TENON_OP_SIGMOID:
    default:             return sigmoid(a);
  }
  // clang-format on
}

KERNEL functions(MapArguments arguments, Launch launch, global void* out, const global void* first,
                 const global void* second) {
  FOR_EACH_ELEMENT(i, &launch, arguments.walk.count) {
    const Offsets at = locate(&arguments.walk, i);
    const Number a = load_input(first, &arguments.inputs[0], at.of[1]);
    const Number b = load_input(second, &arguments.inputs[1], at.of[2]);
    store(out, arguments.dtype, at.of[0], apply(arguments.op, a, b));
  }
}
