// Combines each part of each line: every lane its own elements, then the lanes in a tree.
#include "number.h"
#include "team.h"

KERNEL reduce(TeamArguments arguments, Launch launch, global void* out, const global void* x) {
  local Number totals[kGroupSize];
  const uint id = get_local_id(0);
  const uint combiner = arguments.combiner;
  const Team team = team_of(&arguments, &launch);

  Number total = identity_of(combiner);
  for (long j = team.begin + team.lane; j < team.end; j += team.lanes) {
    const long offset = team.line.of[1] + j * arguments.lines.steps[1];
    total = combine(combiner, total, load(x, arguments.input_dtype, offset));
  }
  totals[id] = total;

  for (uint bit = arguments.lane_bits; bit > 0; --bit) {
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint distance = 1 << (bit - 1);
    if (team.lane < distance) {
      totals[id] = combine(combiner, totals[id], totals[id + distance * team.spacing]);
    }
  }
  if (team.active && team.lane == 0) {
    const long offset = team.line.of[0] + team.part * arguments.lines.steps[0];
    store(out, arguments.output_dtype, offset, totals[id]);
  }
}
