// The work-items that share one part of one line.
#pragma once

#include "common.h"

typedef struct {
  bool active;  // a team past the last line has no elements, but still meets every barrier
  uint lane;
  uint lanes;
  uint spacing;  // from one lane's local id to the next one's
  long part;
  long begin;
  long end;
  Offsets line;
} Team;

static Team team_of(const TeamArguments* arguments, const Launch* launch) {
  const uint id = get_local_id(0);
  const uint teams = kGroupSize >> arguments->lane_bits;
  const ulong group = group_of(launch);
  Team team;
  team.lanes = 1 << arguments->lane_bits;
  team.lane = arguments->across ? id / teams : id & (team.lanes - 1);
  team.spacing = arguments->across ? teams : 1;
  team.part = group < arguments->groups_per_part ? 0 : group / arguments->groups_per_part;
  const ulong line = (group - team.part * arguments->groups_per_part) * teams +
                     (arguments->across ? id & (teams - 1) : id >> arguments->lane_bits);
  team.active = line < arguments->lines.starts.count;
  team.line = locate(&arguments->lines.starts, team.active ? line : 0);
  team.begin = team.part * arguments->part_length;
  team.end = team.active ? min(team.begin + arguments->part_length, arguments->lines.length) : 0;
  return team;
}
