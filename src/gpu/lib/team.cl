// Teams: work-items of one group that combine their values, always in the same order.

// The members' local ids differ only in the bits of size - 1 times spacing; both are powers of two.
// With spacing 1 the members are neighbours; with GROUP_SIZE / size, the teams are.
typedef struct {
  int size;
  int spacing;
  int member;    // this work-item's place in its team
  int in_group;  // the team's place in its group
} Team;

FUNCTION Team join_team(int size_log2, int members_are_neighbours) {
  const int teams = GROUP_SIZE >> size_log2;
  Team team;
  team.size = 1 << size_log2;
  team.spacing = members_are_neighbours ? 1 : teams;
  team.member = members_are_neighbours ? local_id() & (team.size - 1)
                                       : (local_id() << size_log2) / GROUP_SIZE;
  team.in_group = members_are_neighbours ? local_id() >> size_log2 : local_id() & (teams - 1);
  return team;
}

#define COMBINE_SUM(a, b) ((a) + (b))
#define COMBINE_MAX(a, b) fmax(a, b)

// Replaces each of count values, in every member, by their combination over the team: a butterfly
// of radix 8. The whole group calls it. scratch holds count * GROUP_SIZE reals.
#define COMBINE_IN_TEAM(combine, team, values, count, scratch)                                   \
  for (int step_ = (team).spacing; step_ < (team).spacing * (team).size; step_ *= 8) {           \
    const int span_ = MIN(8 * step_, (team).spacing * (team).size);                              \
    const int first_ = local_id() & ~(span_ - step_);                                            \
    UNROLL                                                                                       \
    for (int i_ = 0; i_ < (count); ++i_) (scratch)[i_ * GROUP_SIZE + local_id()] = (values)[i_]; \
    group_barrier();                                                                             \
    UNROLL                                                                                       \
    for (int i_ = 0; i_ < (count); ++i_) (values)[i_] = (scratch)[i_ * GROUP_SIZE + first_];     \
    UNROLL                                                                                       \
    for (int other_ = 1; other_ < 8; ++other_) {                                                 \
      if (other_ * step_ < span_) {                                                              \
        UNROLL                                                                                   \
        for (int i_ = 0; i_ < (count); ++i_) {                                                   \
          (values)[i_] =                                                                         \
              combine((values)[i_], (scratch)[i_ * GROUP_SIZE + first_ + other_ * step_]);       \
        }                                                                                        \
      }                                                                                          \
    }                                                                                            \
    group_barrier();                                                                             \
  }

// Adds up the values of the members that share a warp. Returns the team that is left to combine.
FUNCTION Team sum_in_warp(Team team, real* value) {
#ifndef WIDE_REALS
  for (; team.size > 1 && team.spacing < WARP_SIZE; team.size /= 2, team.spacing *= 2)
    *value += float_from_bits(swap_in_warp(bits_of(*value), team.spacing));
#endif
  return team;
}

// These are COMBINE_IN_TEAM for sums, with barriers only between warps.
FUNCTION real sum_in_team(Team team, real value, LOCAL real* scratch) {
  const Team warps = sum_in_warp(team, &value);
  COMBINE_IN_TEAM(COMBINE_SUM, warps, &value, 1, scratch);
  return value;
}
FUNCTION void sum_pair_in_team(Team team, real* pair, LOCAL real* scratch) {
  sum_in_warp(team, pair);
  const Team warps = sum_in_warp(team, pair + 1);
  COMBINE_IN_TEAM(COMBINE_SUM, warps, pair, 2, scratch);
}

#define MOST_DEALT 16

// Gives member m the team's total of values[m], for m below count, a constant that is at most
// MOST_DEALT and the team's size. The whole group calls it. scratch holds count * (GROUP_SIZE + 1)
// reals.
FUNCTION real deal_totals(Team team, const real* values, int count, LOCAL real* scratch) {
  UNROLL for (int i = 0; i < MOST_DEALT; ++i) {
    if (i < count) scratch[i * (GROUP_SIZE + 1) + local_id()] = values[i];
  }
  group_barrier();
  real total = 0;
  if (team.member < count) {
    scratch += team.member * (GROUP_SIZE + 1) + local_id() - team.member * team.spacing;
    _Pragma("unroll 16") for (int i = 0; i < team.size; ++i) total += scratch[i * team.spacing];
  }
  group_barrier();
  return total;
}
