// Merges the sorted runs of each line in pairs: every element finds by bisection how many of the
// other run go before it. The lines that it reads are contiguous. The last merge keeps no keys.
#include "common.h"

KERNEL merge_runs(SortArguments arguments, Launch launch, global long* merged_positions,
                  const global long* positions, const global ulong* keys,
                  global ulong* merged_keys) {
  const long length = arguments.lines.length;
  const long run = 1L << arguments.run_bits;
  FOR_EACH_ELEMENT(i, &launch, arguments.lines.starts.count * length) {
    const ulong line = i / length;
    const long j = i - line * length;
    const Offsets starts = locate(&arguments.lines.starts, line);
    const global ulong* line_keys = keys + starts.of[1];
    const ulong key = line_keys[j];
    const bool is_second = (j & run) != 0;
    const long other = min((j & -run) ^ run, length);
    long low = other;
    for (long high = min(other + run, length); low < high;) {
      const long middle = (low + high) >> 1;
      if (line_keys[middle] < key || (is_second && line_keys[middle] == key)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    const long offset = starts.of[0] + ((j & ~run) + low - other) * arguments.lines.steps[0];
    merged_positions[offset] = positions[starts.of[1] + j];
    if (merged_keys) {
      merged_keys[offset] = key;
    }
  }
}
