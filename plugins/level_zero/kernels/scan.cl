// Scans each part of each line. A lane totals a run of elements, the team scans those totals, and
// each lane then goes over its run again. `carries` holds the scan of the parts' own totals.
#include "number.h"
#include "team.h"

KERNEL scan(TeamArguments arguments, Launch launch, global void* out, const global void* x,
            const global Number* carries) {
  local Number totals[2][kGroupSize];
  const uint id = get_local_id(0);
  const uint combiner = arguments.combiner;
  const uint dtype = arguments.input_dtype;
  const long step = arguments.lines.steps[1];
  const Team team = team_of(&arguments, &launch);
  const long run = (arguments.part_length + team.lanes - 1) >> arguments.lane_bits;
  const long begin = team.begin + team.lane * run;
  const long end = min(begin + run, team.end);

  Number total = identity_of(combiner);
  // No lane comes after the last one to need its total.
  for (long j = team.lane + 1 < team.lanes ? begin : end; j < end; ++j) {
    total = combine(combiner, total, load(x, dtype, team.line.of[1] + j * step));
  }
  totals[0][id] = total;
  barrier(CLK_LOCAL_MEM_FENCE);

  for (uint bit = 0; bit < arguments.lane_bits; ++bit) {
    const local Number* before = totals[bit & 1];
    totals[~bit & 1][id] = team.lane >> bit != 0
                               ? combine(combiner, before[id - (team.spacing << bit)], before[id])
                               : before[id];
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  Number running = identity_of(combiner);
  if (team.part > 0) {
    running = carries[team.line.of[2] + (team.part - 1) * arguments.lines.steps[2]];
  }
  if (team.lane > 0) {
    running = combine(combiner, running, totals[arguments.lane_bits & 1][id - team.spacing]);
  }
  for (long j = begin; j < end; ++j) {
    running = combine(combiner, running, load(x, dtype, team.line.of[1] + j * step));
    store(out, arguments.output_dtype, team.line.of[0] + j * arguments.lines.steps[0], running);
  }
}
