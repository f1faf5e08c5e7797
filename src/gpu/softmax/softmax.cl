// Softmax and its gradient. A team takes one row, which is a line along the softmax axis, and holds
// it in registers, PACKS packs to a member, so that memory is crossed once and its bandwidth is the
// limit. A longer row (LONG_ROWS) goes through in chunks of that size, and is read twice.
//
// T             element type
// WIDTH         elements in a pack, along the row
// PACKED        a bit for each view in which those elements are neighbours, and aligned
// RAGGED        rows start and end inside aligned packs, alike in each view. The first members take
//               one each of the elements that this leaves at the two edges
// WHOLE_CHUNKS  the row fills every pack of every chunk
// LOG           log-softmax
#define LOOP_VIEWS 3
#include "gpu/lib/loops.cl"
#include "gpu/lib/real_math.cl"
#include "gpu/lib/strided_pack.cl"
#include "gpu/lib/team.cl"

#define WORDS PACK_WORDS(T, WIDTH)
#define HELD (PACKS * WIDTH)

enum { result_view, input_view, dy_view };
#define IS_PACKED(view) (PACKED >> (view)&1)

typedef struct {
  index_t length;
  index_t chunks;
  index_t team_size_log2;
  index_t members_are_neighbours;
  index_t step;  // the elements from one pack of a member to its next
  index_t strides[LOOP_VIEWS];
} Row;

// One work-item's share of a row: packs 0, 1, ... that start `step` elements apart.
typedef struct {
  Team team;
  index_t room;  // the elements from its first to the row's end; not positive if it has none
  index_t step;
  index_t chunks;
  index_t starts[LOOP_VIEWS];
  index_t strides[LOOP_VIEWS];
  index_t jumps[LOOP_VIEWS];
  bool has_edge;
  index_t edge;  // its offset
} Share;

FUNCTION Share take_share(Loops rows, Row row) {
  Share share;
  share.team = join_team((int)row.team_size_log2, row.members_are_neighbours != 0);
  const index_t index =
      (index_t)group_id() * (GROUP_SIZE >> row.team_size_log2) + share.team.in_group;
  const Offsets at = offsets_at(rows, MIN(index, rows.count - 1));
  const int member = share.team.member;
  const index_t lead = RAGGED ? -at.of[result_view] & (WIDTH - 1) : 0;
  const index_t in_packs = RAGGED ? (row.length - lead) & -WIDTH : row.length;
  const index_t first = lead + member * WIDTH;
  share.room = index < rows.count ? lead + in_packs - first : 0;
  share.step = row.step;
  share.chunks = LONG_ROWS ? row.chunks : 1;
  share.has_edge = RAGGED && index < rows.count && member < row.length - in_packs;
  share.edge = at.of[result_view] + member + (member < lead ? 0 : in_packs);
  UNROLL
  for (int view = 0; view < LOOP_VIEWS; ++view) {
    share.starts[view] = at.of[view] + first * row.strides[view];
    share.strides[view] = row.strides[view];
    share.jumps[view] = row.step * row.strides[view];
  }
  return share;
}

// For a work-item that has a first pack.
FUNCTION bool has_pack(Share share, index_t pack) {
  return WHOLE_CHUNKS || pack * share.step < share.room;
}

// Past the row's end it loads the first pack again, which is cheaper than a branch, and then puts
// padding in its place.
FUNCTION void load_chunk(u32 packs[PACKS][WORDS], GLOBAL const T* tensor, int view, Share share,
                         index_t chunk, real padding) {
  real paddings[WIDTH];
  u32 padding_pack[WORDS];
  UNROLL
  for (int i = 0; i < WIDTH; ++i) {
    paddings[i] = padding;
    PACK(T, padding_pack, paddings, i, WIDTH);
  }
  UNROLL
  for (int pack = 0; pack < PACKS; ++pack) {
    const bool exists = has_pack(share, chunk * PACKS + pack);
    const index_t offset =
        share.starts[view] + (exists ? (chunk * PACKS + pack) * share.jumps[view] : 0);
    LOAD_STRIDED(IS_PACKED(view), packs[pack], tensor + offset, share.strides[view], WIDTH);
    UNROLL
    for (int i = 0; i < WORDS; ++i) packs[pack][i] = exists ? packs[pack][i] : padding_pack[i];
  }
}

FUNCTION real element(u32 packs[PACKS][WORDS], int i) {
  return UNPACK(T, packs[i / WIDTH], i % WIDTH);
}

FUNCTION void store_chunk(GLOBAL T* tensor, Share share, index_t chunk, const real* values,
                          real alpha, real beta) {
  UNROLL
  for (int pack = 0; pack < PACKS; ++pack) {
    if (!has_pack(share, chunk * PACKS + pack)) break;
    GLOBAL T* const destination =
        tensor + (share.starts[result_view] + (chunk * PACKS + pack) * share.jumps[result_view]);
    STORE_STRIDED(IS_PACKED(result_view), T, destination, share.strides[result_view],
                  values + pack * WIDTH, WIDTH, alpha, beta);
  }
}

#if FORWARD

KERNEL void softmax(IN_PLACE(T, y), IN_PLACE(const T, x), IN_PLACE(const T, unused), Loops rows,
                    Row row, real alpha, real beta) {
  LOCATE(y);
  LOCATE(x);
  SHARED real scratch[GROUP_SIZE];
  const Share share = take_share(rows, row);
  await_earlier_kernels();
  const index_t chunks = share.room > 0 ? share.chunks : 0;

  // Each member sums exp(x - peak) for its own peak, which is finite so that -inf gives 0.
  u32 packs[PACKS][WORDS];
  real values[HELD];
  const real edge = share.has_edge ? TO_REAL(T, x[share.edge]) : -REAL_INFINITY;
  real peak = fmax(edge, REAL_LOWEST);
  real sum = 0;
  for (index_t chunk = 0; chunk < chunks; ++chunk) {
    load_chunk(packs, x, input_view, share, chunk, -REAL_INFINITY);
    const real earlier_peak = peak;
    UNROLL
    for (int i = 0; i < HELD; ++i) peak = fmax(peak, element(packs, i));
    if (LONG_ROWS) sum *= real_exp(earlier_peak - peak);
    UNROLL
    for (int i = 0; i < HELD; ++i) {
      values[i] = real_exp(element(packs, i) - peak);
      sum += values[i];
    }
  }

  if (RAGGED) sum += real_exp(edge - peak);

  real row_peak = peak;
  COMBINE_IN_TEAM(COMBINE_MAX, share.team, &row_peak, 1, scratch);
  const real rescaling = real_exp(peak - row_peak);
  sum = sum_in_team(share.team, sum * rescaling, scratch);
  const real normaliser = LOG ? log(sum) : real_reciprocal(sum);
  if (share.has_edge) {
    const real shifted = edge - row_peak;
    STORE_SCALED(T, y + share.edge, LOG ? shifted - normaliser : real_exp(shifted) * normaliser,
                 alpha, beta);
  }

  for (index_t chunk = 0; chunk < chunks; ++chunk) {
    if (LONG_ROWS) load_chunk(packs, x, input_view, share, chunk, 0);
    UNROLL
    for (int i = 0; i < HELD; ++i) {
      const real shifted = element(packs, i) - row_peak;
      values[i] = LOG         ? shifted - normaliser
                  : LONG_ROWS ? real_exp(shifted) * normaliser
                              : values[i] * (rescaling * normaliser);
    }
    store_chunk(y, share, chunk, values, alpha, beta);
  }
}

#else

FUNCTION real gradient_of(real y, real dy, real sum) {
  return LOG ? dy - real_exp(y) * sum : y * (dy - sum);
}

KERNEL void softmax(IN_PLACE(T, dx), IN_PLACE(const T, y), IN_PLACE(const T, dy), Loops rows,
                    Row row, real alpha, real beta) {
  LOCATE(dx);
  LOCATE(y);
  LOCATE(dy);
  SHARED real scratch[GROUP_SIZE];
  const Share share = take_share(rows, row);
  await_earlier_kernels();
  const index_t chunks = share.room > 0 ? share.chunks : 0;

  u32 ys[PACKS][WORDS];
  u32 dys[PACKS][WORDS];
  const real edge_y = share.has_edge ? TO_REAL(T, y[share.edge]) : 0;
  const real edge_dy = share.has_edge ? TO_REAL(T, dy[share.edge]) : 0;
  real sum = (LOG ? 1 : edge_y) * edge_dy;
  for (index_t chunk = 0; chunk < chunks; ++chunk) {
    load_chunk(ys, y, input_view, share, chunk, 0);
    load_chunk(dys, dy, dy_view, share, chunk, 0);
    UNROLL
    for (int i = 0; i < HELD; ++i) sum += (LOG ? 1 : element(ys, i)) * element(dys, i);
  }
  sum = sum_in_team(share.team, sum, scratch);
  if (share.has_edge)
    STORE_SCALED(T, dx + share.edge, gradient_of(edge_y, edge_dy, sum), alpha, beta);

  for (index_t chunk = 0; chunk < chunks; ++chunk) {
    if (LONG_ROWS) {
      load_chunk(ys, y, input_view, share, chunk, 0);
      load_chunk(dys, dy, dy_view, share, chunk, 0);
    }
    real values[HELD];
    UNROLL
    for (int i = 0; i < HELD; ++i) values[i] = gradient_of(element(ys, i), element(dys, i), sum);
    store_chunk(dx, share, chunk, values, alpha, beta);
  }
}

#endif
