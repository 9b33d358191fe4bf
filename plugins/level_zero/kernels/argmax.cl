// The position of the first greatest element in each part of each line of x. With `candidates`,
// the lines are theirs, and only the elements of x that they name take part.
#include "team.h"

static bool beats(ulong key, long position, ulong best_key, long best_position) {
  return key > best_key || (key == best_key && position < best_position);
}

KERNEL argmax(TeamArguments arguments, Launch launch, global long* out, const global void* x,
              const global long* candidates) {
  local ulong keys[kGroupSize];
  local long positions[kGroupSize];
  const uint id = get_local_id(0);
  const uint dtype = arguments.input_dtype;
  const Team team = team_of(&arguments, &launch);

  ulong best_key = 0;
  long best = LONG_MAX;
  for (long j = team.begin + team.lane; j < team.end; j += team.lanes) {
    const long position =
        candidates ? candidates[team.line.of[2] + j * arguments.lines.steps[2]] : j;
    const long offset = team.line.of[1] + position * arguments.lines.steps[1];
    const ulong key = key_of(load_bits(x, dtype, offset), dtype);
    if (beats(key, position, best_key, best)) {
      best_key = key;
      best = position;
    }
  }
  keys[id] = best_key;
  positions[id] = best;

  for (uint bit = arguments.lane_bits; bit > 0; --bit) {
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint distance = 1 << (bit - 1);
    const uint other = id + distance * team.spacing;
    if (team.lane < distance && beats(keys[other], positions[other], keys[id], positions[id])) {
      keys[id] = keys[other];
      positions[id] = positions[other];
    }
  }
  if (team.active && team.lane == 0) {
    out[team.line.of[0] + team.part * arguments.lines.steps[0]] = positions[id];
  }
}
