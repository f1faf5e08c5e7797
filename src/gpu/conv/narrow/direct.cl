// Narrow groups and few target channels by plain multiply-adds, in any type and on any device.
//
// Tiling: a work-item has TILE_ROWS x TILE_COLUMNS pixels of TILE_CHANNELS target channels. It
// reads the source one column at a time, and uses each column for all the taps that meet it.
// Neighbouring work-items are neighbours in memory, so the cache serves their overlap. With many
// source channels innermost, that makes them a team, which shares out those channels.
// Each frame of a volume's taps counts as one more source channel.
// Limit: memory for small filters, and multiply-adds from about 7 x 7.
#include "gpu/conv/narrow/shares.cl"
#include "gpu/lib/fusion.cl"

#if UNROLL_COLUMNS
#define UNROLL_IF_SMALL UNROLL
#else
#define UNROLL_IF_SMALL NO_UNROLL
#endif

// A tile that is one pixel long meets only every GAP-th source pixel of a dilated filter's span.
#define ROW_LOADS CEIL_DIV(ROW_SPAN, ROW_GAP)
#define ROW_LOAD(p, r) ((MEETS(ROW, p, r) / ROW_UP - ROW_LOWEST) / ROW_GAP)

FUNCTION void load_column(real* values, GLOBAL const ELEMENT* source, Images from, index_t plane,
                          int first_row, int first_column, int column) {
  source += plane + first_row * from.h + (index_t)first_column * SOURCE_COLUMN;
  const int height = within(first_column + column, from.width) ? from.height : 0;
  UNROLL
  for (int row = 0; row < ROW_SPAN; row += ROW_GAP) {
    GLOBAL const ELEMENT* pixel =
        source + (i64)column * SOURCE_COLUMN + (i64)row * (SOURCE_ROW != 0 ? SOURCE_ROW : from.h);
    // Converting under the condition would make a branch, and each load would wait for the last.
    const ELEMENT element = within(first_row + row, height) ? *pixel : 0;
    values[row / ROW_GAP] = TO_REAL(ELEMENT, element);
  }
}

#if !GRADIENT

#define RESULTS (TILE_ROWS * TILE_COLUMNS * TILE_CHANNELS)

// One column of a filter. A FILTER_WIDTH above 1 says that it lies in whole packs.
FUNCTION void load_weights(real* weights, GLOBAL const ELEMENT* filter) {
  UNROLL for (int first = 0; first < ROW_TAPS; first += FILTER_WIDTH) {
    u32 pack[PACK_WORDS(ELEMENT, FILTER_WIDTH)];
    LOAD_PACK(pack, filter + first * FILTER_ROW, FILTER_WIDTH);
    UNROLL for (int i = 0; i < FILTER_WIDTH; ++i) {
      if (first + i < ROW_TAPS) weights[first + i] = UNPACK(ELEMENT, pack, i);
    }
  }
}

// Adds the part of one source channel to sums, which is laid out (p, q, target).
FUNCTION void correlate(real* sums, GLOBAL const ELEMENT* source, Images from, index_t plane,
                        Corner corner, GLOBAL const ELEMENT* filter) {
  UNROLL_IF_SMALL for (int column = 0; column < COLUMN_SPAN; column += COLUMN_GAP) {
    real values[ROW_LOADS];
    load_column(values, source, from, plane, SOURCE_START(ROW, corner.row),
                SOURCE_START(COLUMN, corner.column), column);
    UNROLL for (int q = 0; q < TILE_COLUMNS; ++q) {
      const int distance = (COLUMN_LOWEST + column) * COLUMN_UP - MEETS(COLUMN, q, 0);
      const int s = distance / COLUMN_STEP;
      if (distance % COLUMN_STEP != 0 || !within(s, COLUMN_TAPS)) continue;
      UNROLL for (int k = 0; k < TILE_CHANNELS; ++k) {
        real weights[ROW_TAPS];
        load_weights(weights, filter + k * FILTER_TARGET + s * FILTER_COLUMN);
        UNROLL for (int product = 0; product < ROW_TAPS * TILE_ROWS; ++product) {
          const int r = product / TILE_ROWS, p = product % TILE_ROWS;
          if (MEETS(ROW, p, r) % ROW_UP != 0) continue;
          sums[(p * TILE_COLUMNS + q) * TILE_CHANNELS + k] += weights[r] * values[ROW_LOAD(p, r)];
        }
      }
    }
  }
}

KERNEL void narrow_direct(CORRELATE_PARAMETERS) {
  SHARED real scratch[TEAM_SCRATCH];
  BEGIN_SWEEP;
  LOCATE(filter);
  BEGIN_EPILOGUE;
  const Team team = join_team(TEAM_LOG2, true);
  const index_t number = (index_t)group_id() * TEAMS + team.in_group;
  const bool exists = number < tiles * CHANNEL_TILES;
  if (TEAM_SIZE == 1 && !exists) return;
  const Place place = PLACE_OF(number);
  const Corner corner = place.corner;

  real sums[RESULTS];
  UNROLL for (int j = 0; j < RESULTS; ++j) sums[j] = 0;
  NO_UNROLL for (int i = team.member; exists && i < SOURCE_GROUP; i += TEAM_SIZE) {
    const int source_channel = place.channel / TARGET_GROUP * SOURCE_GROUP + i;
    NO_UNROLL for (int t = 0; t < FRAME_TAPS; ++t) {
      const int frame = source_frame(from, corner.frame, t);
      if (frame < 0) continue;
      correlate(sums, source, from,
                frame * from.d + PIXEL_OFFSET(from, corner.image, source_channel, 0, 0), corner,
                filter + t * FILTER_FRAME + FILTER_OFFSET(place.channel, i, 0, 0));
    }
  }

  const index_t top = corner.frame * to.d +
                      PIXEL_OFFSET(to, corner.image, place.channel, corner.row, corner.column);
  UNROLL for (int first = 0; first < RESULTS; first += DEALT) {
    const int count = MIN(DEALT, RESULTS - first);
    const real sum = TEAM_SIZE == 1 ? sums[first] : deal_totals(team, sums + first, count, scratch);
    const u32 j = first + team.member;
    const int p = j / TILE_CHANNELS / TILE_COLUMNS, q = j / TILE_CHANNELS % TILE_COLUMNS;
    const int k = j % TILE_CHANNELS;
    const bool inside = corner.row + p < to.height && corner.column + q < to.width;
    if (exists && team.member < count && inside) {
      const index_t offset = top + PIXEL_OFFSET(to, 0, k, p, q);
      real value = finish_sum(sum, terms_of(epilogue, place.channel + k));
      fuse_pack(epilogue, offset, &value, 1);
      STORE_SCALED(ELEMENT, target + offset, value, alpha, beta);
    }
  }
}

#else

KERNEL void narrow_direct_gradient(GRADIENT_PARAMETERS) {
  SHARED real scratch[TEAM_SCRATCH];
  BEGIN_SWEEP;
  LOCATE(partials);
  const Share share = find_share();
  real sums[SHARE_SUMS];
  UNROLL for (int j = 0; j < SHARE_SUMS; ++j) sums[j] = 0;

  FOR_EACH_TILE(tile, share) {
    const Corner corner = CORNER_OF(tile);
    const int frame = source_frame(from, corner.frame, share.first_frame);
    if (frame < 0) continue;
    const index_t top = corner.frame * to.d +
                        PIXEL_OFFSET(to, corner.image, share.channel, corner.row, corner.column);
    real gradients[TILE_CHANNELS][TILE_COLUMNS][TILE_ROWS];
    UNROLL
    for (int j = 0; j < TILE_CHANNELS * TILE_COLUMNS * TILE_ROWS; ++j) {
      const int k = j / TILE_ROWS / TILE_COLUMNS;
      const int q = j / TILE_ROWS % TILE_COLUMNS;
      const int p = j % TILE_ROWS;
      const bool inside = corner.row + p < to.height && corner.column + q < to.width;
      const ELEMENT element = inside ? target[top + PIXEL_OFFSET(to, 0, k, p, q)] : 0;
      gradients[k][q][p] = TO_REAL(ELEMENT, element);
    }
    const int source_channel = share.channel / TARGET_GROUP * SOURCE_GROUP + share.i;
    const index_t plane = frame * from.d + PIXEL_OFFSET(from, corner.image, source_channel, 0, 0);
    UNROLL
    for (int column = 0;
         column <= (TILE_COLUMNS - 1) * COLUMN_DOWN + (TAP_COLUMNS - 1) * COLUMN_STEP;
         column += COLUMN_GAP) {
      real values[ROW_LOADS];
      load_column(values, source, from, plane, SOURCE_START(ROW, corner.row),
                  MEETS(COLUMN, corner.column, share.first_tap), column);
      UNROLL
      for (int q = 0; q < TILE_COLUMNS; ++q) {
        const int distance = column - q * COLUMN_DOWN;
        const int s = distance / COLUMN_STEP;
        if (distance % COLUMN_STEP != 0 || !within(s, TAP_COLUMNS)) continue;
        UNROLL
        for (int product = 0; product < TILE_CHANNELS * ROW_TAPS; ++product) {
          const int k = product / ROW_TAPS;
          const int r = product % ROW_TAPS;
          UNROLL
          for (int p = 0; p < TILE_ROWS; ++p) {
            sums[(k * TAP_COLUMNS + s) * ROW_TAPS + r] +=
                gradients[k][q][p] * values[ROW_LOAD(p, r)];
          }
        }
      }
    }
  }

  store_share(share, sums, partials, scratch);
}

#endif
