// The gradient of resizing, as a gather. A work-item takes a strip of one column of dx, in
// TILE_PLANES packs of planes, and finds the outputs that read it by the forward pass's own
// arithmetic. It walks down their rows, sums each across and over the frames, and shares that sum
// between the two rows of dx that are open. Memory bandwidth is the limit, once a strip is long
// enough to repay the search.
//
// COLUMN_TAPS  outputs of a row that are loaded at once, which is usually all
// TEAM_LOG2    where few pixels each have many rows of outputs, a team shares those out. Its strips
//              are one row long, so that all its work-group meets the same barriers.
#include "gpu/lib/team.cl"
#include "gpu/resize/grid.cl"

#define VALUES (TILE_PLANES * WIDTH)

// Whether output t, and so each later one, reads a pixel from this one on. The linear gradient
// also counts those that end with it.
FUNCTION bool reaches(Grid grid, index_t t, index_t pixel, bool by_either_tap) {
  const Sample sample = sample_of(grid, t);
  return sample.first + (by_either_tap && sample.fraction > 0 ? 1 : 0) >= pixel;
}

// The first output that does. The estimate is seldom off, and then by little.
FUNCTION index_t first_reaching(Grid grid, Axis axis, index_t pixel, bool by_either_tap) {
  if (grid.factor != 0) return pixel * grid.factor;
  if (pixel == 0) return 0;
  if (pixel == axis.input) return axis.output;
  const real coordinate = (real)(by_either_tap ? pixel - 1 : pixel);
  const real estimate = (coordinate - grid.offset) * real_reciprocal(grid.step) - grid.shift + 1;
  index_t t = MIN((index_t)fmin(fmax(estimate, (real)0), (real)axis.output), axis.output);
  NO_UNROLL
  while (t > 0 && reaches(grid, t - 1, pixel, by_either_tap)) --t;
  NO_UNROLL
  while (t < axis.output && !reaches(grid, t, pixel, by_either_tap)) ++t;
  return t;
}

FUNCTION real weight_of(Grid grid, index_t t, index_t pixel) {
  if (!LINEAR) return 1;
  const Sample sample = sample_of(grid, t);
  return sample.first == pixel ? 1 - sample.fraction : sample.fraction;
}

KERNEL void resize(RESIZE_PARAMETERS, index_t strip_rows) {
  SHARED real scratch[TEAM_LOG2 > 0 ? GROUP_SIZE : 1];
  LOCATE(source);
  LOCATE(result);
  const Team team = join_team(TEAM_LOG2, false);
  const index_t number = (index_t)group_id() * (GROUP_SIZE >> TEAM_LOG2) + team.in_group;
  if (TEAM_LOG2 == 0 && number >= tiles.count) return;
  const Offsets at = offsets_at(tiles, MIN(number, tiles.count - 1));
  const Grid frame_grid = GRID_OF(frame, FRAME_FACTOR);
  const Grid row_grid = GRID_OF(row, ROW_FACTOR);
  const Grid column_grid = GRID_OF(column, COLUMN_FACTOR);
  const index_t d = VOLUME ? at.of[frame_view] : 0;
  const index_t first_o = first_reaching(frame_grid, frames, d, LINEAR);
  const index_t end_o = first_reaching(frame_grid, frames, d + 1, false);
  const index_t first_h = at.of[row_view] * strip_rows;
  const index_t end_h = MIN(first_h + strip_rows, rows.input);
  const index_t w = at.of[column_view];
  const index_t first_q = first_reaching(column_grid, columns, w, LINEAR);
  const index_t width =
      COLUMN_FACTOR ? COLUMN_FACTOR : first_reaching(column_grid, columns, w + 1, false) - first_q;
  real weights[COLUMN_TAPS];
  UNROLL
  for (int s = 0; s < COLUMN_TAPS; ++s) weights[s] = weight_of(column_grid, first_q + s, w);

  real sums[VALUES];  // of row h
  real sums_below[VALUES];
  UNROLL
  for (int i = 0; i < VALUES; ++i) sums[i] = sums_below[i] = 0;
  index_t p = first_reaching(row_grid, rows, first_h, LINEAR) + team.member;
  Sample sample = sample_of(row_grid, p);
  NO_UNROLL
  for (int step = LINEAR ? -1 : 0; step < (TEAM_LOG2 > 0 ? 1 : end_h - first_h); ++step) {
    const index_t h = first_h + step;
    NO_UNROLL
    for (; p < rows.output && sample.first == h; sample = sample_of(row_grid, p += team.size)) {
      for (index_t o = first_o; o < end_o; ++o) {
        const index_t start =
            o * frames.source_stride + p * rows.source_stride + first_q * columns.source_stride;
        u32 packs[TILE_PLANES][COLUMN_TAPS][PACK_WORDS(T, WIDTH)];
        UNROLL
        for (int n = 0; n < TILE_PLANES * COLUMN_TAPS; ++n) {
          const int s = n % COLUMN_TAPS;
          const index_t pixel =
              source_plane(at, planes, n / COLUMN_TAPS) + s * columns.source_stride;
          CLEAR_PACK(packs[n / COLUMN_TAPS][s]);
          if (s < width) LOAD_PACK(packs[n / COLUMN_TAPS][s], source + (start + pixel), WIDTH);
        }
        real across[VALUES];
        UNROLL
        for (int n = 0; n < VALUES * COLUMN_TAPS; ++n) {
          const int i = n / COLUMN_TAPS;
          const int s = n % COLUMN_TAPS;
          const real term = weights[s] * UNPACK(T, packs[i / WIDTH][s], i % WIDTH);
          across[i] = s == 0 ? term : across[i] + term;
        }
        NO_UNROLL
        for (index_t s = COLUMN_TAPS; s < width; ++s) {
          const real weight = weight_of(column_grid, first_q + s, w);
          UNROLL
          for (int i = 0; i < VALUES; ++i) {
            const index_t pixel = source_plane(at, planes, i / WIDTH) + s * columns.source_stride;
            if (i % WIDTH == 0) LOAD_PACK(packs[0][0], source + (start + pixel), WIDTH);
            across[i] += weight * UNPACK(T, packs[0][0], i % WIDTH);
          }
        }
        const real share = weight_of(frame_grid, o, d);
        UNROLL
        for (int i = 0; i < VALUES; ++i) {
          sums[i] += share * (1 - sample.fraction) * across[i];
          if (sample.fraction > 0) sums_below[i] += share * sample.fraction * across[i];
        }
      }
    }

    if (TEAM_LOG2 > 0 && step == 0) {
      UNROLL
      for (int i = 0; i < VALUES; ++i) sums[i] = sum_in_team(team, sums[i], scratch);
    }
    UNROLL
    for (int plane = 0; plane < TILE_PLANES; ++plane) {
      if (step < 0 || team.member > 0 || number >= tiles.count) break;
      store_pixel(result, at, planes, plane,
                  d * frames.result_stride + h * rows.result_stride + w * columns.result_stride,
                  sums + plane * WIDTH, alpha, beta);
    }
    UNROLL
    for (int i = 0; i < VALUES; ++i) {
      sums[i] = sums_below[i];
      sums_below[i] = 0;
    }
  }
}
