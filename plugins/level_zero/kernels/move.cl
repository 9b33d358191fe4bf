// where, and with a scalar condition also fill and copy within a dtype. The bits stay.
#include "common.h"

KERNEL move(MapArguments arguments, Launch launch, global void* out, const global void* condition,
            const global void* a, const global void* b) {
  FOR_EACH_ELEMENT(i, &launch, arguments.walk.count) {
    const Offsets at = locate(&arguments.walk, i);
    const ulong bits = input_bits(condition, &arguments.inputs[0], at.of[1])
                           ? input_bits(a, &arguments.inputs[1], at.of[2])
                           : input_bits(b, &arguments.inputs[2], at.of[3]);
    store_bits(out, arguments.dtype, at.of[0], bits);
  }
}
