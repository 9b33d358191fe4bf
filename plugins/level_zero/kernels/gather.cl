#include "common.h"

KERNEL gather(IndexArguments arguments, Launch launch, global void* out, const global long* index,
              const global void* x, global uint* claim, global FailureRecord* record) {
  FOR_EACH_ELEMENT(i, &launch, arguments.walk.count) {
    const Offsets at = locate(&arguments.walk, i);
    const long position = index[at.of[1]];
    if (position < 0 || position >= arguments.size) {
      report(&launch, claim, record, kBadIndex, position, arguments.size);
    } else {
      const ulong bits = load_bits(x, arguments.dtype, at.of[2] + position * arguments.steps[2]);
      store_bits(out, arguments.dtype, at.of[0], bits);
    }
  }
}
