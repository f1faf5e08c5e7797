// How direct.cl and strips.cl share out their work. A *team* of 2^TEAM_LOG2 work-items adds up the
// same sums: over the source channels in direct.cl's correlation, and over tiles in a gradient.
#include "gpu/conv/narrow/sweep.cl"
#include "gpu/lib/team.cl"

#define TEAM_SIZE (1 << TEAM_LOG2)
#define TEAMS (GROUP_SIZE / TEAM_SIZE)
#define DEALT MIN(TEAM_SIZE, MOST_DEALT)
#define TEAM_SCRATCH (DEALT * (GROUP_SIZE + 1))
#define CHANNEL_TILES (TARGET_CHANNELS / TILE_CHANNELS)

#if !GRADIENT

typedef struct {
  int channel;
  Corner corner;
} Place;

// Tiles are numbered in the order of the target's memory.
FUNCTION Place find_place(index_t number, TILING(DIVISOR)) {
  Place place;
  place.corner = CORNER_OF(CHANNELS_FASTEST ? number / CHANNEL_TILES : number);
  place.channel = (CHANNELS_FASTEST ? number : place.corner.image) % CHANNEL_TILES * TILE_CHANNELS;
  if (!CHANNELS_FASTEST) place.corner.image /= CHANNEL_TILES;
  return place;
}
#define PLACE_OF(number) find_place(number, TILING(PASS_DIVISOR))

#else

// A team works on TAP_COLUMNS columns in TAP_FRAMES frames of the filters between TILE_CHANNELS
// target channels and one source channel. Neighbouring teams have neighbouring filters.
#define FILTERS (CHANNEL_TILES * SOURCE_GROUP)
#define FILTER_BLOCKS CEIL_DIV(FILTERS, TEAMS)
#define COLUMN_BLOCKS CEIL_DIV(COLUMN_TAPS, TAP_COLUMNS)
#define TAP_BLOCKS (FRAME_TAPS / TAP_FRAMES * COLUMN_BLOCKS)
#define SHARE_SUMS (TILE_CHANNELS * TAP_FRAMES * TAP_COLUMNS * ROW_TAPS)

typedef struct {
  Team team;
  bool exists;
  int channel, i, first_frame, first_tap;
  int split;
} Share;

FUNCTION Share find_share(void) {
  Share share;
  share.team = join_team(TEAM_LOG2, false);
  const int number = group_id() / TAP_BLOCKS % FILTER_BLOCKS * TEAMS + share.team.in_group;
  share.exists = number < FILTERS;
  share.channel = number / SOURCE_GROUP * TILE_CHANNELS;
  share.i = number % SOURCE_GROUP;
  share.first_frame = group_id() / COLUMN_BLOCKS % (FRAME_TAPS / TAP_FRAMES) * TAP_FRAMES;
  share.first_tap = group_id() % COLUMN_BLOCKS * TAP_COLUMNS;
  share.split = group_id() / TAP_BLOCKS / FILTER_BLOCKS;
  return share;
}

#define FOR_EACH_TILE(tile, share)                                                    \
  NO_UNROLL for (index_t tile = (index_t)share.split * TEAM_SIZE + share.team.member; \
                 share.exists && tile < tiles; tile += splits * TEAM_SIZE)

// sums is laid out (target, t, s, r). The whole group calls it.
FUNCTION void store_share(Share share, const real* sums, GLOBAL real* partials,
                          LOCAL real* scratch) {
  UNROLL for (int first = 0; first < SHARE_SUMS; first += DEALT) {
    const int count = MIN(DEALT, SHARE_SUMS - first);
    const real total = deal_totals(share.team, sums + first, count, scratch);
    const int j = first + share.team.member;
    const int channel = share.channel + j / ROW_TAPS / TAP_COLUMNS / TAP_FRAMES;
    const int t = share.first_frame + j / ROW_TAPS / TAP_COLUMNS % TAP_FRAMES;
    const int s = share.first_tap + j / ROW_TAPS % TAP_COLUMNS;
    if (share.exists && share.team.member < count && s < COLUMN_TAPS)
      partials[PARTIAL_OFFSET(share.split, channel, share.i, t * ROW_TAPS + j % ROW_TAPS, s)] =
          total;
  }
}

#endif
