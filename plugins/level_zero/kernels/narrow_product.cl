// One work-item for each element of an output that would leave most of a tile empty.
#include "number.h"

KERNEL narrow_product(ProductArguments arguments, Launch launch, global void* out,
                      const global void* a, const global void* b, const global void* bias) {
  const uint dtype = arguments.input_dtype;
  const long part = group_of(&launch) / arguments.groups_per_part;
  const ulong i = group_of(&launch) % arguments.groups_per_part * kGroupSize + get_local_id(0);
  if (i >= arguments.batches.count * arguments.m * arguments.n) {
    return;
  }
  const long column = i % arguments.n;
  const long row = i / arguments.n % arguments.m;
  const Offsets batch = locate(&arguments.batches, i / arguments.n / arguments.m);
  const long a_start = batch.of[1] + row * arguments.a.row;
  const long b_start = batch.of[2] + column * arguments.b.column;

  Number sum = 0;
  const long end = min((part + 1) * arguments.part_length, arguments.k);
  for (long k = part * arguments.part_length; k < end; ++k) {
    sum = multiply_add(load(a, dtype, a_start + k * arguments.a.column),
                       load(b, dtype, b_start + k * arguments.b.row), sum);
  }
  if (bias && part == 0) {
    sum = plus(sum, load(bias, dtype, column * arguments.bias_step));
  }
  const long start = batch.of[0] + part * arguments.part_step;
  store(out, arguments.output_dtype,
        start + row * arguments.out.row + column * arguments.out.column, sum);
}
