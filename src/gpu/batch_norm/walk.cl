// The two passes of batch normalisation over a work-item's values.
//
// INTERLEAVED   packs, and neighbouring work-items, run across the channels; otherwise along rows
// RAGGED        a channel's rows start and end inside aligned packs, which its neighbours share
// WIDTH, BURST  elements in a pack, and packs in a burst
// DEPTH         the inner loops over a channel's packs
#define LOOP_VIEWS 4
#include "gpu/batch_norm/channel.cl"
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"

enum { result_view, x_view, dy_view, position_view };

#define CHANNELS (INTERLEAVED ? WIDTH : 1)  // of a work-item
#define WORDS PACK_WORDS(T, WIDTH)

// A work-item has one pack in every `spacing` of a burst, and a burst in every `period`.
typedef struct {
  Loops packs;
  Offsets channel;
  index_t first, end, period;
  int spacing;
  index_t row_length;
  int lead;  // elements of a ragged row's first pack that belong to the channel before
} Walk;

FUNCTION index_t offset_of(Walk walk, index_t pack, int view) {
  return walk.channel.of[view] + offsets_at(walk.packs, pack).of[view];
}

// Whether an element of a pack that starts at position is the channel's own.
FUNCTION bool is_own(Walk walk, index_t position, int element) {
  return !RAGGED || (unsigned_index_t)(position + element) < (unsigned_index_t)walk.row_length;
}

// Loads are not predicated, which lets them all start at once: a pack past the end of the walk, or
// of a ragged row, is replaced by the one before it.
FUNCTION void load_burst(u32* words, GLOBAL const T* tensor, int view, Walk walk, index_t first) {
  UNROLL
  for (int i = 0; i < BURST; ++i) {
    const index_t index = MIN(first + i * walk.spacing, walk.end - 1);
    const int excess =
        RAGGED && offset_of(walk, index, position_view) >= walk.row_length ? WIDTH : 0;
    LOAD_PACK(words + i * WORDS, tensor + (offset_of(walk, index, view) - excess), WIDTH);
  }
}

// Backward, each sum's centre is already the mean. Forward, it starts at one of the values.
FUNCTION void measure(Sums* sums, GLOBAL const T* x, GLOBAL const T* dy, Walk walk) {
  if (FORWARD && RAGGED && walk.first < walk.end) {
    const index_t position = offset_of(walk, walk.first, position_view);
    const index_t nearest = MIN(MAX(position, 0), walk.row_length - 1);
    sums[0].centre = TO_REAL(T, x[offset_of(walk, walk.first, x_view) + nearest - position]);
  }
  for (index_t first = walk.first; first < walk.end; first += walk.period) {
    u32 xs[BURST * WORDS], dys[BURST * WORDS];
    load_burst(xs, x, x_view, walk, first);
    if (!FORWARD) load_burst(dys, dy, dy_view, walk, first);
    UNROLL
    for (int c = 0; c < CHANNELS; ++c) {
      if (FORWARD && !RAGGED && first == walk.first) sums[c].centre = UNPACK(T, xs, c);
    }
    int count = 0;
    UNROLL
    for (int i = 0; i < BURST; ++i) {
      const index_t index = first + i * walk.spacing;
      const index_t position = offset_of(walk, MIN(index, walk.end - 1), position_view);
      UNROLL
      for (int j = 0; j < WIDTH; ++j) {
        if (index >= walk.end || !is_own(walk, position, j)) continue;
        const real deviation = UNPACK(T, xs + i * WORDS, j) - sums[j % CHANNELS].centre;
        const real term = FORWARD ? deviation : UNPACK(T, dys + i * WORDS, j);
        sums[j % CHANNELS].first += term;
        sums[j % CHANNELS].second += term * deviation;
        if (j % CHANNELS == 0) ++count;
      }
    }
    const real total = sums[0].count + count;
    UNROLL
    for (int c = 0; c < CHANNELS; ++c) {
      sums[c].count = total;
      if (FORWARD) sums[c] = recentred(sums[c]);
    }
  }
}

FUNCTION void apply(GLOBAL T* result, GLOBAL const T* x, GLOBAL const T* dy, const Line* lines,
                    Walk walk, real alpha, real beta) {
  if (walk.first >= walk.end) return;
  const bool reads_x = FORWARD || TRAINING;
  const index_t last = walk.first + (walk.end - 1 - walk.first) / walk.period * walk.period;
  for (index_t first = last; first >= 0; first -= walk.period) {
    u32 xs[BURST * WORDS], dys[BURST * WORDS];
    if (reads_x) load_burst(xs, x, x_view, walk, first);
    if (!FORWARD) load_burst(dys, dy, dy_view, walk, first);
    UNROLL
    for (int i = 0; i < BURST; ++i) {
      const index_t index = first + i * walk.spacing;
      if (index >= walk.end) continue;
      real values[WIDTH];
      UNROLL
      for (int j = 0; j < WIDTH; ++j) {
        const Line line = lines[j % CHANNELS];
        values[j] =
            reads_x ? (UNPACK(T, xs + i * WORDS, j) - line.centre) * line.slope + line.offset : 0;
        if (!FORWARD) values[j] += UNPACK(T, dys + i * WORDS, j) * line.gain;
      }
      GLOBAL T* const destination = result + offset_of(walk, index, result_view);
      const index_t position = offset_of(walk, index, position_view);
      if (is_own(walk, position, 0) && is_own(walk, position, WIDTH - 1)) {
        STORE_SCALED_VALUES(T, destination, values, WIDTH, alpha, beta);
        continue;
      }
      UNROLL
      for (int j = 0; j < WIDTH; ++j) {
        if (is_own(walk, position, j)) STORE_SCALED(T, destination + j, values[j], alpha, beta);
      }
    }
  }
}
