// Joins the parts of an epilogue's totals, always in the same order.
//
// Tiling: a team for each channel of each image. Neighbouring teams read neighbouring parts.
// Limit: the latency of a launch and of a few loads.
#include "gpu/lib/sums.cl"
#include "gpu/lib/team.cl"

#define BURST 8
#if MIRRORED
#define JOINED joined_sums
#else
#define JOINED joined_moments
#endif

KERNEL void join_totals(AWAITED(real, workspace), OUTPUT(real, totals), real alpha, real beta,
                        index_t count, DIVISOR(channels), index_t parts, int team_log2,
                        index_t kind_stride, index_t image_stride, index_t channel_stride) {
  LOCATE(workspace);
  LOCATE(totals);
  SHARED Sums scratch[GROUP_SIZE];
  const Team team = join_team(team_log2, false);
  const index_t number = (index_t)group_id() * (GROUP_SIZE >> team_log2) + team.in_group;
  const index_t image = DIVIDE(number, channels);
  const index_t channel = number - image * channels;
  GLOBAL const Sums* const own = (GLOBAL const Sums*)workspace + image * parts * channels + channel;
  await_earlier_kernels();

  Sums total[1] = {no_sums()};
  for (index_t first = team.member; first < parts && number < count; first += BURST * team.size) {
    Sums loaded[BURST];
    UNROLL for (int i = 0; i < BURST; ++i) {
      const index_t part = first + i * team.size;
      loaded[i] = part < parts ? own[part * channels] : no_sums();
    }
    UNROLL for (int step = 1; step < BURST; step *= 2) {
      UNROLL for (int i = 0; i < BURST; i += 2 * step) loaded[i] =
          JOINED(loaded[i], loaded[i + step]);
    }
    total[0] = JOINED(total[0], loaded[0]);
  }
  COMBINE_IN_TEAM(JOINED, team, total, 1, scratch);
  if (team.member > 0 || number >= count) return;
  totals += image * image_stride + channel * channel_stride;
  totals[0] = MIRRORED ? total[0].first : mean_of(total[0]);
  totals[kind_stride] = MIRRORED ? total[0].second : variance_of(total[0]);
}
