// Joins the parts of each unit, where they are too many for every work-group of channels.cl to do
// so. A team takes a unit, and neighbouring teams neighbouring units. The wait for memory is the
// limit.
#include "gpu/norm/part.cl"

KERNEL void join_shares(OUTPUT(real, joint), AWAITED(real, parts), real alpha, real beta,
                        index_t units, int shares, int team_log2) {
  LOCATE(joint);
  LOCATE(parts);
  SHARED real scratch[2 * GROUP_SIZE];
  const Team team = join_team(team_log2, false);
  const index_t unit = (index_t)group_id() * (GROUP_SIZE >> team_log2) + team.in_group;
  await_earlier_kernels();

  Part total = no_part();
#define SHARE_OF_UNIT(i) ((GLOBAL const Part*)parts)[(i)*units + unit]
  JOIN_PARTS(total, team, unit < units ? shares : 0, SHARE_OF_UNIT);
  total = joined_in_team(team, total, scratch);
  if (team.member == 0 && unit < units) ((GLOBAL Part*)joint)[unit] = total;
}
