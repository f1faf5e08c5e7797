// Resizing. A work-item takes TILE_ROWS outputs of one column in TILE_PLANES packs of planes, and
// leaves it to the cache that neighbours read the same pixels. In a volume it goes on through a
// strip of frames, and keeps the two source frames that it is between, already resized. Memory
// bandwidth is the limit.
#include "gpu/resize/grid.cl"

#define TAPS (LINEAR ? 2 : 1)

typedef struct {
  index_t offsets[2];
  real weights[2];
} Taps;

// A weight of 0 would turn an infinity into NaN, so a lone pixel is read twice instead.
FUNCTION Taps taps_of(Grid grid, Axis axis, index_t t) {
  const Sample sample = sample_of(grid, t);
  const bool between = sample.fraction > 0;
  const index_t first = sample.first * axis.source_stride;
  const real weight = between ? sample.fraction : (real)0.5f;
  const Taps taps = {{first, between ? first + axis.source_stride : first}, {1 - weight, weight}};
  return taps;
}

// Where a work-item reads each frame.
typedef struct {
  GLOBAL const T* source;
  index_t planes[TILE_PLANES];
  Taps down[TILE_ROWS];
  Taps across;
} Tile;

// Value (row * TILE_PLANES + plane) * WIDTH + i is element i of that row's and plane's pack.
#define VALUES (TILE_ROWS * TILE_PLANES * WIDTH)

FUNCTION void resize_frame(real* values, const Tile* tile, index_t frame_offset) {
  u32 packs[TILE_ROWS * TILE_PLANES][TAPS * TAPS][PACK_WORDS(T, WIDTH)];
  UNROLL
  for (int n = 0; n < TILE_ROWS * TILE_PLANES; ++n) {
    UNROLL
    for (int tap = 0; tap < TAPS * TAPS; ++tap) {
      const index_t pixel = frame_offset + tile->down[n / TILE_PLANES].offsets[tap / TAPS] +
                            tile->across.offsets[tap % TAPS];
      LOAD_PACK(packs[n][tap], tile->source + (tile->planes[n % TILE_PLANES] + pixel), WIDTH);
    }
  }
  UNROLL
  for (int n = 0; n < TILE_ROWS * TILE_PLANES; ++n) {
    UNROLL
    for (int tap = 0; tap < TAPS * TAPS; ++tap) {
      const real weight = LINEAR ? tile->down[n / TILE_PLANES].weights[tap / TAPS] *
                                       tile->across.weights[tap % TAPS]
                                 : 1;
      UNROLL
      for (int i = 0; i < WIDTH; ++i) {
        const real term = weight * UNPACK(T, packs[n][tap], i);
        values[n * WIDTH + i] = tap == 0 ? term : values[n * WIDTH + i] + term;
      }
    }
  }
}

KERNEL void resize(RESIZE_PARAMETERS, index_t strip_frames) {
  LOCATE(source);
  LOCATE(result);
  if (global_id() >= tiles.count) return;
  const Offsets at = offsets_at(tiles, global_id());
  const Grid frame_grid = GRID_OF(frame, FRAME_FACTOR);
  const Grid row_grid = GRID_OF(row, ROW_FACTOR);
  const Grid column_grid = GRID_OF(column, COLUMN_FACTOR);
  const index_t first_o = VOLUME ? at.of[frame_view] * strip_frames : 0;
  const index_t end_o = VOLUME ? MIN(first_o + strip_frames, frames.output) : 1;
  const index_t first_p = at.of[row_view] * TILE_ROWS;
  const index_t q = at.of[column_view];

  Tile tile;
  tile.source = source;
  tile.across = taps_of(column_grid, columns, q);
  UNROLL
  for (int plane = 0; plane < TILE_PLANES; ++plane)
    tile.planes[plane] = source_plane(at, planes, plane);
  UNROLL
  for (int row = 0; row < TILE_ROWS; ++row) {
    // Rows that a factor repeats are loaded once.
    const int repeats = ROW_FACTOR > 1 && TILE_ROWS % MAX(ROW_FACTOR, 1) == 0 ? ROW_FACTOR : 1;
    const index_t p = first_p + row / repeats * repeats;
    tile.down[row] = taps_of(row_grid, rows, row < repeats ? p : MIN(p, rows.output - 1));
  }

  real earlier[VALUES], latest[VALUES];  // source frames d - 1 and d
  UNROLL
  for (int i = 0; i < VALUES; ++i) earlier[i] = latest[i] = 0;
  index_t d = -1;
  for (index_t o = first_o; o < end_o; ++o) {
    const Sample sample = sample_of(frame_grid, o);
    const bool between = sample.fraction > 0;
    for (d = MAX(d, sample.first - 1); d < sample.first + (between ? 1 : 0);) {
      UNROLL
      for (int i = 0; i < VALUES; ++i) earlier[i] = latest[i];
      resize_frame(latest, &tile, ++d * frames.source_stride);
    }
    UNROLL
    for (int n = 0; n < TILE_ROWS * TILE_PLANES; ++n) {
      const int row = n / TILE_PLANES;
      if (row > 0 && first_p + row >= rows.output) break;
      real values[WIDTH];
      UNROLL
      for (int i = 0; i < WIDTH; ++i) {
        const real blend = (1 - sample.fraction) * earlier[n * WIDTH + i] +
                           sample.fraction * latest[n * WIDTH + i];
        values[i] = between ? blend : latest[n * WIDTH + i];
      }
      store_pixel(result, at, planes, n % TILE_PLANES,
                  o * frames.result_stride + (first_p + row) * rows.result_stride +
                      q * columns.result_stride,
                  values, alpha, beta);
    }
  }
}
