// `order` is the stable sort of each line of the index, and its lines are contiguous. So the
// updates to one element are neighbours, and the work-item that has the first combines them all, in
// order.
#include "number.h"

KERNEL scatter(IndexArguments arguments, Launch launch, global void* out, const global long* index,
               const global void* source, const global long* order, global uint* claim,
               global FailureRecord* record) {
  const uint dtype = arguments.dtype;
  FOR_EACH_ELEMENT(i, &launch, arguments.walk.count) {
    const Offsets at = locate(&arguments.walk, i);
    const global long* targets = index + at.of[1];
    const long step = arguments.steps[1];
    const long line_begin = at.of[3] - at.of[3] % arguments.length;
    const long line_end = line_begin + arguments.length;
    const long target = targets[order[at.of[3]] * step];
    if (target < 0 || target >= arguments.size) {
      report(&launch, claim, record, kBadIndex, target, arguments.size);
    } else if (at.of[3] == line_begin || targets[order[at.of[3] - 1] * step] != target) {
      const long offset = at.of[0] + target * arguments.steps[0];
      Number total = load(out, dtype, offset);
      ulong last = 0;
      for (long j = at.of[3]; j < line_end && targets[order[j] * step] == target; ++j) {
        last = load_bits(source, dtype, at.of[2] + order[j] * arguments.steps[2]);
        total = combine(arguments.combiner, total, number_of(last, dtype));
      }
      store_bits(out, dtype, offset,
                 arguments.combiner == TENON_COMBINE_REPLACE ? last : bits_of(total, dtype));
    }
  }
}
