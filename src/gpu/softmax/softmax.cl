// Softmax and its gradient. A team takes one row, which is a line along the softmax axis, and holds
// it in registers, PACKS packs to a member, so that memory is crossed once and its bandwidth is the
// limit. A longer row (LONG_ROWS) goes through in chunks of that size, and is read twice.
//
// T      element type
// WIDTH  elements in a pack, along the row
// LOG    log-softmax
#define LOOP_VIEWS 3
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"
#include "gpu/lib/real_math.cl"
#include "gpu/lib/team.cl"

#define WORDS PACK_WORDS(T, WIDTH)

enum { result_view, input_view, dy_view };

// One work-item's share of its row, counted in elements.
typedef struct {
  Team team;
  Offsets at;
  index_t first;
  index_t end;  // 0 in a team that has no row
  int step;     // between its packs
  index_t chunks;
} Share;

FUNCTION Share share_row(Loops rows, index_t length, index_t chunks, int team_size_log2,
                         int members_are_neighbours) {
  Share share;
  share.team = join_team(team_size_log2, members_are_neighbours);
  const index_t row = (index_t)group_id() * (GROUP_SIZE >> team_size_log2) + share.team.in_group;
  share.at = offsets_at(rows, MIN(row, rows.count - 1));
  share.first = share.team.member * WIDTH;
  share.end = row < rows.count ? length : 0;
  share.step = share.team.size * WIDTH;
  share.chunks = LONG_ROWS ? chunks : 1;
  return share;
}

FUNCTION index_t position(Share share, index_t chunk, int pack) {
  return share.first + (chunk * PACKS + pack) * share.step;
}

// Past the end of the row it gives padding.
FUNCTION void load_chunk(u32 packs[PACKS][WORDS], GLOBAL const T* row, index_t stride, Share share,
                         index_t chunk, real padding) {
  UNROLL
  for (int pack = 0; pack < PACKS; ++pack) {
    const index_t i = position(share, chunk, pack);
    FILL_PACK(T, packs[pack], WIDTH, padding);
    if (i < share.end) LOAD_PACK(packs[pack], row + (WIDTH > 1 ? i : i * stride), WIDTH);
  }
}

FUNCTION void store_pack(GLOBAL T* row, index_t stride, Share share, index_t chunk, int pack,
                         const real* values, real alpha, real beta) {
  const index_t i = position(share, chunk, pack);
  if (i < share.end)
    STORE_SCALED_VALUES(T, row + (WIDTH > 1 ? i : i * stride), values, WIDTH, alpha, beta);
}

#if FORWARD

KERNEL void softmax(IN_PLACE(T, y), IN_PLACE(const T, x), IN_PLACE(const T, unused), Loops rows,
                    real alpha, real beta, index_t length, index_t chunks, int team_size_log2,
                    int members_are_neighbours, index_t y_stride, index_t x_stride,
                    index_t unused_stride) {
  LOCATE(y);
  LOCATE(x);
  SHARED real scratch[GROUP_SIZE];
  const Share share = share_row(rows, length, chunks, team_size_log2, members_are_neighbours);
  x += share.at.of[input_view];
  y += share.at.of[result_view];

  // Each member sums exp(x - peak) for its own peak, which is finite so that -inf gives 0.
  u32 packs[PACKS][WORDS];
  real kept[PACKS][WIDTH];
  real peak = REAL_LOWEST;
  real sum = 0;
  for (index_t chunk = 0; chunk < share.chunks; ++chunk) {
    load_chunk(packs, x, x_stride, share, chunk, -REAL_INFINITY);
    const real earlier_peak = peak;
    UNROLL
    for (int i = 0; i < PACKS * WIDTH; ++i)
      peak = fmax(peak, (real)UNPACK(T, packs[i / WIDTH], i % WIDTH));
    if (LONG_ROWS) sum *= real_exp(earlier_peak - peak);
    UNROLL
    for (int i = 0; i < PACKS * WIDTH; ++i) {
      kept[i / WIDTH][i % WIDTH] = real_exp(UNPACK(T, packs[i / WIDTH], i % WIDTH) - peak);
      sum += kept[i / WIDTH][i % WIDTH];
    }
  }

  real row_peak = peak;
  COMBINE_IN_TEAM(COMBINE_MAX, share.team, &row_peak, 1, scratch);
  const real rescaling = real_exp(peak - row_peak);
  sum *= rescaling;
  COMBINE_IN_TEAM(COMBINE_SUM, share.team, &sum, 1, scratch);
  const real normaliser = LOG ? log(sum) : real_reciprocal(sum);

  for (index_t chunk = 0; chunk < share.chunks; ++chunk) {
    if (LONG_ROWS) load_chunk(packs, x, x_stride, share, chunk, 0);
    UNROLL
    for (int pack = 0; pack < PACKS; ++pack) {
      real results[WIDTH];
      UNROLL
      for (int i = 0; i < WIDTH; ++i) {
        const real shifted = UNPACK(T, packs[pack], i) - row_peak;
        results[i] = LOG         ? shifted - normaliser
                     : LONG_ROWS ? real_exp(shifted) * normaliser
                                 : kept[pack][i] * (rescaling * normaliser);
      }
      store_pack(y, y_stride, share, chunk, pack, results, alpha, beta);
    }
  }
}

#else

KERNEL void softmax(IN_PLACE(T, dx), IN_PLACE(const T, y), IN_PLACE(const T, dy), Loops rows,
                    real alpha, real beta, index_t length, index_t chunks, int team_size_log2,
                    int members_are_neighbours, index_t dx_stride, index_t y_stride,
                    index_t dy_stride) {
  LOCATE(dx);
  LOCATE(y);
  LOCATE(dy);
  SHARED real scratch[GROUP_SIZE];
  const Share share = share_row(rows, length, chunks, team_size_log2, members_are_neighbours);
  dx += share.at.of[result_view];
  y += share.at.of[input_view];
  dy += share.at.of[dy_view];

  u32 y_packs[PACKS][WORDS];
  u32 dy_packs[PACKS][WORDS];
  real sum = 0;
  for (index_t chunk = 0; chunk < share.chunks; ++chunk) {
    load_chunk(y_packs, y, y_stride, share, chunk, 0);
    load_chunk(dy_packs, dy, dy_stride, share, chunk, 0);
    UNROLL
    for (int i = 0; i < PACKS * WIDTH; ++i) {
      const real weight = LOG ? 1 : UNPACK(T, y_packs[i / WIDTH], i % WIDTH);
      sum += weight * UNPACK(T, dy_packs[i / WIDTH], i % WIDTH);
    }
  }
  COMBINE_IN_TEAM(COMBINE_SUM, share.team, &sum, 1, scratch);

  for (index_t chunk = 0; chunk < share.chunks; ++chunk) {
    if (LONG_ROWS) {
      load_chunk(y_packs, y, y_stride, share, chunk, 0);
      load_chunk(dy_packs, dy, dy_stride, share, chunk, 0);
    }
    UNROLL
    for (int pack = 0; pack < PACKS; ++pack) {
      real results[WIDTH];
      UNROLL
      for (int i = 0; i < WIDTH; ++i) {
        const real value = UNPACK(T, y_packs[pack], i);
        const real gradient = UNPACK(T, dy_packs[pack], i);
        results[i] = LOG ? gradient - real_exp(value) * sum : value * (gradient - sum);
      }
      store_pack(dx, dx_stride, share, chunk, pack, results, alpha, beta);
    }
  }
}

#endif
