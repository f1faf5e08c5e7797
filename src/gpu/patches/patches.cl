// Gathering and scattering patches; ops/patches.hpp has the formulas. Memory bandwidth is the
// limit.
//
// T, CORNER   the types of the tensors (see numbers.cl) and of the corners
// ROWS        how many rows of one column a work-item takes, with all their loads in flight
// WIDTH       a group is this many columns wide
// AT_ONCE     how many patches of a sum it has in flight
// CONJUGATES  the image, when gathering
#define LOOP_VIEWS 3
#include "gpu/lib/loops.cl"
#include "gpu/lib/numbers.cl"

#define HEIGHT (GROUP_SIZE / WIDTH * ROWS)

enum { image_view, factor_view, patches_view };

typedef struct {
  index_t patch, row, column;
} Strides;

typedef struct {
  Strides of[LOOP_VIEWS];
  index_t count, run, runs, rows, columns, image_rows, image_columns;
  index_t corner_stride, coordinate_stride;
  index_t tiles_down,
      tiles_across;  // of groups, which when gathering may be too few for all the rows
} Geometry;

typedef struct {
  int row, column;
} Pixel;

// A corner far outside the image is brought to where its patch only just misses it.
FUNCTION Pixel corner_of(GLOBAL const CORNER* corners, const Geometry* g, index_t patch) {
  const CORNER row = corners[patch * g->corner_stride];
  const CORNER column = corners[patch * g->corner_stride + g->coordinate_stride];
  const Pixel corner = {(int)MAX(MIN(row, g->image_rows), -g->rows),
                        (int)MAX(MIN(column, g->image_columns), -g->columns)};
  return corner;
}

FUNCTION bool lies_in(Pixel pixel, index_t rows, index_t columns) {
  return (u32)pixel.row < (u32)rows && (u32)pixel.column < (u32)columns;
}

FUNCTION index_t offset_of(const Geometry* g, Offsets at, int view, index_t patch, Pixel pixel) {
  return at.of[view] + patch * g->of[view].patch + pixel.row * g->of[view].row +
         pixel.column * g->of[view].column;
}

FUNCTION Number load_if(bool wanted, GLOBAL const T* tensor, index_t offset) {
  u32 pack[NUMBER_WORDS(T, 1)];
  CLEAR_PACK(pack);
  if (wanted) LOAD_NUMBERS(T, pack, tensor, offset, 1);
  return UNPACK_NUMBER(T, pack, 0);
}

// The first pixel of this group's tile. Returns the number of the image or patch that it is in.
FUNCTION index_t find_tile(const Geometry* g, Pixel* first) {
  const u32 band = (u32)group_id() / (u32)g->tiles_across;
  first->column = (u32)group_id() % (u32)g->tiles_across * WIDTH;
  first->row = band % (u32)g->tiles_down * HEIGHT;
  return band / (u32)g->tiles_down;
}

FUNCTION Pixel own_pixel(Pixel first, int i) {
  const Pixel pixel = {first.row + local_id() / WIDTH * ROWS + i,
                       first.column + local_id() % WIDTH};
  return pixel;
}

FUNCTION void gather_tile(GLOBAL T* patches, GLOBAL const T* image, GLOBAL const T* factor,
                          GLOBAL const CORNER* corners, const Geometry* g, Offsets at, index_t run,
                          Pixel first, real alpha, real beta) {
  Complex sums[ROWS];
  UNROLL
  for (int i = 0; i < ROWS; ++i) sums[i] = make_complex(0, 0);

  const index_t end = MIN(g->count, (run + 1) * g->run);
  NO_UNROLL
  for (index_t start = run * g->run; start < end; start += AT_ONCE) {
    UNROLL
    for (int j = 0; j < AT_ONCE; ++j) {
      const index_t patch = MIN(start + j, end - 1);
      const Pixel corner = corner_of(corners, g, patch);
      UNROLL
      for (int i = 0; i < ROWS; ++i) {
        const Pixel own = own_pixel(first, i);
        const Pixel pixel = {corner.row + own.row, corner.column + own.column};
        const bool counts = start + j < end && lies_in(own, g->rows, g->columns) &&
                            lies_in(pixel, g->image_rows, g->image_columns);
        const Number a = load_if(counts, image, offset_of(g, at, image_view, 0, pixel));
        const Number b = load_if(counts, factor, offset_of(g, at, factor_view, patch, own));
        sums[i] = complex_add(sums[i], product_of(CONJUGATES ? conjugate_of(a) : a, b).z);
      }
    }
  }
  UNROLL
  for (int i = 0; i < ROWS; ++i) {
    const Pixel own = own_pixel(first, i);
    if (!lies_in(own, g->rows, g->columns)) continue;
    STORE_SCALED_NUMBERS(T, patches, offset_of(g, at, patches_view, run, own), sums + i, 1, alpha,
                         beta);
  }
}

// A group takes tiles of one result. Finding its place takes as many instructions as a tile does.
KERNEL void gather(OUTPUT(T, patches), INPUT(T, image), INPUT(T, factor), INPUT(CORNER, corners),
                   Loops batch, Geometry g, real alpha, real beta) {
  LOCATE(patches);
  LOCATE(image);
  LOCATE(factor);
  LOCATE(corners);
  Pixel first;
  const index_t number = find_tile(&g, &first);
  const Offsets at = offsets_at(batch, number / g.runs);
  NO_UNROLL
  for (; first.row < g.rows; first.row += (int)g.tiles_down * HEIGHT)
    gather_tile(patches, image, factor, corners, &g, at, number % g.runs, first, alpha, beta);
}

typedef struct {
  int word;
  u32 rest;  // its bits that are yet to come
} Search;

// The place of the next patch that meets the tile among those tested, or -1.
FUNCTION int next_hit(Search* search, LOCAL const u32* hits, int words) {
  while (search->rest == 0) {
    if (++search->word >= words) return -1;
    search->rest = hits[search->word];
  }
  const u32 lowest = search->rest & (0 - search->rest);
  search->rest -= lowest;
  const int exponent = (int)(bits_of((float)lowest) >> 23) - 127;
  return 4 * (exponent % 8 * words + search->word) + exponent / 8;
}

// A group takes a tile of the image. Its work-items each test 8 corners at a time, and then all go
// through the patches that meet the tile, in an order that depends only on their number.
KERNEL void scatter(OUTPUT(T, image), INPUT(T, patches), INPUT(T, factor), INPUT(CORNER, corners),
                    Loops batch, Geometry g, real alpha, real beta) {
  SHARED u32 hits[GROUP_SIZE / 4];
  LOCATE(image);
  LOCATE(patches);
  LOCATE(factor);
  LOCATE(corners);
  Pixel first;
  const Offsets at = offsets_at(batch, find_tile(&g, &first));
  Complex sums[ROWS];
  UNROLL
  for (int i = 0; i < ROWS; ++i) sums[i] = make_complex(0, 0);

  for (index_t start = 0; start < g.count; start += 8 * GROUP_SIZE) {
    const int words = (int)MIN(CEIL_DIV(g.count - start, 32), GROUP_SIZE / 4);
    u32 found = 0;
    if (local_id() < 4 * words) {
      UNROLL
      for (int bit = 0; bit < 8; ++bit) {
        const index_t patch = start + 4 * bit * words + local_id();
        const Pixel corner = corner_of(corners, &g, MIN(patch, g.count - 1));
        const Pixel reach = {first.row + HEIGHT - 1 - corner.row,
                             first.column + WIDTH - 1 - corner.column};
        if (patch < g.count && lies_in(reach, g.rows + HEIGHT - 1, g.columns + WIDTH - 1))
          found |= 1U << bit;
      }
    }
    group_barrier();
    ((LOCAL u8*)hits)[local_id()] = (u8)found;
    group_barrier();

    Search search = {-1, 0};
    while (search.word < words) {
      int met[AT_ONCE];
      UNROLL
      for (int j = 0; j < AT_ONCE; ++j) met[j] = next_hit(&search, hits, words);
      UNROLL
      for (int j = 0; j < AT_ONCE; ++j) {
        const index_t patch = start + MAX(met[j], 0);
        const Pixel corner = corner_of(corners, &g, patch);
        UNROLL
        for (int i = 0; i < ROWS; ++i) {
          const Pixel own = own_pixel(first, i);
          const Pixel pixel = {own.row - corner.row, own.column - corner.column};
          const bool counts = met[j] >= 0 && lies_in(pixel, g.rows, g.columns);
          const Number a = load_if(counts, factor, offset_of(&g, at, factor_view, patch, pixel));
          const Number b = load_if(counts, patches, offset_of(&g, at, patches_view, patch, pixel));
          sums[i] = complex_add(sums[i], product_of(conjugate_of(a), b).z);
        }
      }
    }
  }
  UNROLL
  for (int i = 0; i < ROWS; ++i) {
    const Pixel own = own_pixel(first, i);
    if (!lies_in(own, g.image_rows, g.image_columns)) continue;
    STORE_SCALED_NUMBERS(T, image, offset_of(&g, at, image_view, 0, own), sums + i, 1, alpha, beta);
  }
}
