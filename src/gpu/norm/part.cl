// What is summed over some of a unit's values: forward, their moments; backward, g and
// g * (x - mean).
#include "gpu/lib/sums.cl"
#include "gpu/lib/team.cl"

#if FORWARD
typedef Sums Part;
#define no_part no_sums
#define joined joined_moments

// Gives every member the whole team's sums: they agree on a centre, and then only add. The whole
// group calls it. scratch holds 2 * GROUP_SIZE reals.
FUNCTION Sums joined_in_team(Team team, Sums sums, LOCAL real* scratch) {
  real weighted[2] = {sums.count * sums.centre, sums.count};
  sum_pair_in_team(team, weighted, scratch);
  sums = centred_at(sums, weighted[0] * real_reciprocal(MAX(weighted[1], 1)));
  real powers[2] = {sums.first, sums.second};
  sum_pair_in_team(team, powers, scratch);
  const Sums total = {powers[0], powers[1], sums.centre, weighted[1]};
  return total;
}

FUNCTION Part given_part(real mean, real variance) {
  const Part part = {0, variance, mean, 1};
  return part;
}
#else
typedef struct __attribute__((aligned(2 * sizeof(real)))) {
  real first, second;
} Part;

FUNCTION Part given_part(real first, real second) {
  const Part part = {first, second};
  return part;
}
FUNCTION Part no_part(void) { return given_part(0, 0); }
FUNCTION Part joined(Part a, Part b) { return given_part(a.first + b.first, a.second + b.second); }

FUNCTION Part joined_in_team(Team team, Part part, LOCAL real* scratch) {
  real pair[2] = {part.first, part.second};
  sum_pair_in_team(team, pair, scratch);
  return given_part(pair[0], pair[1]);
}
#endif

// Joins to total the parts that part_at(i) gives for a member's i below count, several loads at
// once.
#define JOIN_PARTS(total, team, count, part_at)                                       \
  for (index_t first_ = (team).member; first_ < (count); first_ += 4 * (team).size) { \
    Part loaded_[4];                                                                  \
    UNROLL for (int i_ = 0; i_ < 4; ++i_) loaded_[i_] =                               \
        part_at(MIN(first_ + i_ * (team).size, (count)-1));                           \
    UNROLL for (int i_ = 0; i_ < 4; ++i_) {                                           \
      if (first_ + i_ * (team).size < (count)) total = joined(total, loaded_[i_]);    \
    }                                                                                 \
  }
