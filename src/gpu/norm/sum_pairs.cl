// Completes two tensors of shape (c), the running statistics or the parameters' gradients, by
// adding up pairs of numbers from every sample and share. A team takes a channel, and neighbouring
// teams neighbouring channels. The wait for memory is the limit.
//
// FORWARD    the weights are the arguments', and not alpha and beta
// BY_SAMPLE  each sample has a factor of its own
#include "gpu/lib/team.cl"
#include "gpu/norm/vectors.cl"

#define AT_ONCE 6

// The second of each pair is multiplied by its group's element of factor.
typedef struct {
  Vector first_total, second_total, factor;
  index_t field_stride, pair_stride, channel_stride;
} Views;

KERNEL void sum_pairs(IN_PLACE(u16, first_total), IN_PLACE(u16, second_total), AWAITED(u16, factor),
                      AWAITED(real, pairs), Views views, real alpha, real beta, real momentum,
                      real unbiased_momentum, real retention, real epsilon, index_t channels,
                      index_t count, DIVISOR(samples), DIVISOR(members), int factor_is_variance,
                      int team_log2) {
  LOCATE(first_total);
  LOCATE(second_total);
  LOCATE(factor);
  LOCATE(pairs);
  SHARED real scratch[2 * GROUP_SIZE];
  const Team team = join_team(team_log2, false);
  const index_t channel = (index_t)group_id() * (GROUP_SIZE >> team_log2) + team.in_group;
  const bool writes = team.member == 0 && channel < channels;
  const real kept = FORWARD ? retention : beta;
  await_earlier_kernels();

#define FACTOR(sample) \
  read_vector(factor, views.factor, place_in(views.factor, sample, DIVIDE(channel, members)), 1)
#define OLD(name) \
  (kept != 0 && writes ? read_vector(name, views.name, channel * views.name.stride, 0) : 0)
  const real old_first = OLD(first_total), old_second = OLD(second_total);
  const real spread = !BY_SAMPLE && writes ? FACTOR(0) : 1;
  real sums[2] = {0, 0};
  // Loads are not predicated, which lets several start at once.
  for (index_t first = team.member; first < count && channel < channels;
       first += AT_ONCE * team.size) {
    real firsts[AT_ONCE], seconds[AT_ONCE], spreads[AT_ONCE];
    UNROLL
    for (int j = 0; j < AT_ONCE; ++j) {
      const index_t i = MIN(first + j * team.size, count - 1);
      const index_t at = i * views.pair_stride + channel * views.channel_stride;
      firsts[j] = pairs[at];
      seconds[j] = pairs[at + views.field_stride];
      spreads[j] = BY_SAMPLE ? FACTOR(i - DIVIDE(i, samples) * samples) : 1;
    }
    UNROLL
    for (int j = 0; j < AT_ONCE; ++j) {
      if (first + j * team.size >= count) break;
      sums[0] += firsts[j];
      sums[1] += seconds[j] * spreads[j];
    }
  }
  sum_pair_in_team(team, sums, scratch);
  if (!writes) return;

  sums[1] *= factor_is_variance ? rsqrt(spread + epsilon) : spread;
  write_vector(first_total, views.first_total, channel * views.first_total.stride,
               (FORWARD ? momentum : alpha) * sums[0], old_first, kept);
  write_vector(second_total, views.second_total, channel * views.second_total.stride,
               (FORWARD ? unbiased_momentum : alpha) * sums[1], old_second, kept);
}
