// A bitonic sort of each run of a line, in local memory. Short lines share a work-group. Ties go by
// position, which makes it stable. If merges are to follow, the keys go to `sorted_keys`.
#include "common.h"

typedef struct {
  bool exists;
  ulong line;
  long first;  // the run's, in its line
  long position;
} Place;

static Place place_of(const SortArguments* arguments, const Launch* launch, uint slot) {
  const uint bits = arguments->run_bits;
  const ulong runs_per_line = ((arguments->lines.length - 1) >> bits) + 1;
  const ulong run = (group_of(launch) * kSortTile + slot) >> bits;
  Place place;
  place.line = runs_per_line == 1 ? run : run / runs_per_line;
  place.first = (run - place.line * runs_per_line) << bits;
  place.position = place.first + (slot & ((1 << bits) - 1));
  place.exists =
      place.line < arguments->lines.starts.count && place.position < arguments->lines.length;
  return place;
}

KERNEL sort_runs(SortArguments arguments, Launch launch, global long* positions,
                 const global void* x, global ulong* sorted_keys) {
  local ulong keys[kSortTile];
  local uint ranks[kSortTile];  // where in its run each key came from
  const uint id = get_local_id(0);
  const uint bits = arguments.run_bits;

  for (uint slot = id; slot < kSortTile; slot += kGroupSize) {
    const Place place = place_of(&arguments, &launch, slot);
    ulong key = ULONG_MAX;
    if (place.exists) {
      const long offset = locate(&arguments.lines.starts, place.line).of[1] +
                          place.position * arguments.lines.steps[1];
      key = key_of(load_bits(x, arguments.dtype, offset), arguments.dtype);
      key = arguments.descending ? ~key : key;
    }
    keys[slot] = key;
    ranks[slot] = place.position - place.first;
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  // Stage s joins sorted runs of 2^s. Its first step compares mirror images, so all runs ascend.
  for (uint stage = 0, step = 0; stage < bits;) {
    const uint distance = 1 << step;
    const uint low = 2 * id - (id & (distance - 1));
    const uint high = step == stage ? low ^ (2 * distance - 1) : low + distance;
    const ulong key = keys[low];
    const uint rank = ranks[low];
    if (key > keys[high] || (key == keys[high] && rank > ranks[high])) {
      keys[low] = keys[high];
      ranks[low] = ranks[high];
      keys[high] = key;
      ranks[high] = rank;
    }
    stage += step == 0;
    step = step == 0 ? stage : step - 1;
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  for (uint slot = id; slot < kSortTile; slot += kGroupSize) {
    const Place place = place_of(&arguments, &launch, slot);
    if (place.exists) {
      const long start = locate(&arguments.lines.starts, place.line).of[0];
      const long offset = start + place.position * arguments.lines.steps[0];
      positions[offset] = place.first + ranks[slot];
      if (sorted_keys) {
        sorted_keys[offset] = keys[slot];
      }
    }
  }
}
