// copy from one dtype to another. Number is double only if one of them is.
#include "number.h"

static ulong converted(ulong bits, uint from, uint to) {
  if (from < kFloat16) {
    const long x = integer_of(bits, from);
    return to < kFloat16 ? (ulong)x : bits_of(x, to);
  }
  const Number x = number_of(bits, from);
  if (to >= kFloat16) {
    return bits_of(x, to);
  }
  return to == kBool ? x != 0 : x >= -0x1p63F && x < 0x1p63F ? (long)x : 0;
}

KERNEL cast(MapArguments arguments, Launch launch, global void* out, const global void* x) {
  FOR_EACH_ELEMENT(i, &launch, arguments.walk.count) {
    const Offsets at = locate(&arguments.walk, i);
    const ulong bits = input_bits(x, &arguments.inputs[0], at.of[1]);
    store_bits(out, arguments.dtype, at.of[0],
               converted(bits, arguments.inputs[0].dtype, arguments.dtype));
  }
}
