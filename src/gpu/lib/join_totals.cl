// Joins the parts of an epilogue's totals, always in the same order.
//
// Tiling: a team for each channel of each image, and neighbouring teams for neighbouring channels.
// A member loads BURST parts at once.
// Limit: the latency of a launch, of one burst of loads, and of fetching this code, which is short.
#include "gpu/lib/sums.cl"
#include "gpu/lib/team.cl"

// Moments add once they have one centre, and cancel nothing if that is their mean. The scale keeps
// its sum finite. Returns the team's count.
FUNCTION real centre_together(Sums* sums, Team team, LOCAL real* scratch) {
  const real scale = (real)1 / 65536 / 65536;
  real weighted[2] = {0, 0};
  UNROLL for (int i = 0; i <= BURST; ++i) {
    weighted[0] += sums[i].count * scale * sums[i].centre + sums[i].first * scale;
    weighted[1] += sums[i].count;
  }
  sum_pair_in_team(team, weighted, scratch);
  const real mean = weighted[0] * real_reciprocal(MAX(weighted[1], 1) * scale);
  UNROLL for (int i = 0; i <= BURST; ++i) sums[i] = centred_at(sums[i], mean);
  return weighted[1];
}

KERNEL void join_totals(AWAITED(real, workspace), OUTPUT(real, totals), real alpha, real beta,
                        index_t count, DIVISOR(channels), index_t parts, index_t kind_stride,
                        index_t image_stride, index_t channel_stride) {
  LOCATE(workspace);
  LOCATE(totals);
  SHARED real scratch[2 * GROUP_SIZE];
  const Team team = join_team(TEAM_LOG2, false);
  const index_t number = (index_t)group_id() * (GROUP_SIZE >> TEAM_LOG2) + team.in_group;
  const index_t image = DIVIDE(number, channels);
  const index_t channel = number - image * channels;
  GLOBAL const Sums* const own = (GLOBAL const Sums*)workspace + image * parts * channels + channel;
  await_earlier_kernels();

  Sums total = no_sums();
  real values = 0;
  NO_UNROLL for (index_t first = 0; first < parts; first += BURST * team.size) {
    Sums sums[BURST + 1];
    UNROLL for (int i = 0; i < BURST; ++i) {
      const index_t part = first + i * team.size + team.member;
      sums[i] = part < parts && number < count ? own[part * channels] : no_sums();
    }
    sums[BURST] = total;
    if (!MIRRORED) values = centre_together(sums, team, scratch);
    total = sums[BURST];
    UNROLL for (int i = 0; i < BURST; ++i) {
      total = joined_sums(total, sums[i]);
      total.count += sums[i].count;
    }
  }
  real pair[2] = {total.first, total.second};
  sum_pair_in_team(team, pair, scratch);
  if (team.member > 0 || number >= count) return;
  total.first = pair[0];
  total.second = pair[1];
  total.count = values;
  totals += image * image_stride + channel * channel_stride;
  totals[0] = MIRRORED ? total.first : mean_of(total);
  totals[kind_stride] = MIRRORED ? total.second : variance_of(total);
}
