// The two passes of channels.cl over a work-item's values.
//
// INTERLEAVED  packs, and neighbouring work-items, run across the channels; otherwise along rows
// RAGGED       a channel's rows start and end inside aligned packs, which its neighbours share
// BURST        packs that are loaded at once
// DEPTH        the inner loops over a unit's packs
// HAS_MASK     a byte for each pack holds the activation's gates
#include "gpu/norm/part.cl"
#include "gpu/norm/tensors.cl"

enum { mask_view = first_own_view, position_view };

#define CHANNELS (INTERLEAVED ? WIDTH : 1)  // of a work-item

// The activation takes (x - centre) * gain + bias, and dx = g * gain + (x - centre) * slope +
// offset.
typedef struct {
  real centre, gain, bias, slope, offset;
} Line;

// A work-item has one pack in every `spacing` of a burst, and a burst in every `period`.
typedef struct {
  Tensors tensors;
  GLOBAL u8* mask;
  Loops packs;
  Offsets unit;
  index_t first, end, period;
  int spacing;
  index_t row_length;
} Walk;

typedef struct {
  Packs packs[BURST];
  u32 masks[BURST];
} Burst;

FUNCTION Offsets offsets_of(Walk walk, index_t pack) {
  Offsets at = offsets_at(walk.packs, pack);
  UNROLL
  for (int view = 0; view < LOOP_VIEWS; ++view) at.of[view] += walk.unit.of[view];
  return at;
}

FUNCTION index_t last_burst(Walk walk) {
  return walk.first + (walk.end - 1 - walk.first) / walk.period * walk.period;
}

// Loads are not predicated, which lets them all start at once: a pack past the end of the walk, or
// of a ragged row, is replaced by the one before it.
FUNCTION void load_burst(Burst* burst, Walk walk, index_t first) {
  UNROLL
  for (int i = 0; i < BURST; ++i) {
    Offsets at = offsets_of(walk, MIN(first + i * walk.spacing, walk.end - 1));
    const int excess = RAGGED && at.of[position_view] >= walk.row_length ? WIDTH : 0;
    UNROLL
    for (int view = 0; view < first_own_view; ++view) at.of[view] -= excess;
    load_packs(burst->packs + i, walk.tensors, at);
    if (HAS_MASK && !FORWARD) burst->masks[i] = walk.mask[at.of[mask_view]];
  }
}

FUNCTION void prefetch_burst(Walk walk, index_t first) {
  UNROLL
  for (int i = 0; i < BURST; ++i)
    prefetch_packs(walk.tensors, offsets_of(walk, MIN(first + i * walk.spacing, walk.end - 1)));
}

// g at element j of pack i.
FUNCTION real gradient_at(const Burst* burst, int i, int j, real deviation, Line line, Walk walk) {
  const Packs* const packs = burst->packs + i;
  if (!HAS_MASK) return gated_dy(walk.tensors, packs, j, deviation * line.gain + line.bias);
  return gated_by_bit(ACTIVATION, UNPACK(DY, packs->dy, j), (burst->masks[i] >> j & 1) != 0,
                      walk.tensors.activation_parameter);
}

// burst holds the walk's first burst, and is left holding its last.
FUNCTION void measure(Part* parts, Burst* burst, const Line* lines, Walk walk) {
#if FORWARD
  // A centre starts at one of the values.
  UNROLL
  for (int c = 0; c < CHANNELS; ++c) parts[c].centre = UNPACK(X, burst->packs[0].x, c);
  if (RAGGED) {
    const Offsets at = offsets_of(walk, walk.first);
    const index_t nearest = MIN(MAX(at.of[position_view], 0), walk.row_length - 1);
    parts[0].centre = TO_REAL(X, walk.tensors.x[at.of[x_view] + nearest - at.of[position_view]]);
  }
#endif
  for (index_t first = walk.first;;) {
    int count = 0;
    UNROLL
    for (int i = 0; i < BURST; ++i) {
      const index_t index = first + i * walk.spacing;
      if (index >= walk.end) continue;
      const index_t position = offsets_of(walk, index).of[position_view];
      UNROLL
      for (int j = 0; j < WIDTH; ++j) {
        if (RAGGED && (unsigned_index_t)(position + j) >= (unsigned_index_t)walk.row_length)
          continue;
        const int c = j % CHANNELS;
#if FORWARD
        const real deviation = UNPACK(X, burst->packs[i].x, j) - parts[c].centre;
        const real term = deviation;
#else
        const real deviation = UNPACK(X, burst->packs[i].x, j) - lines[c].centre;
        const real term = gradient_at(burst, i, j, deviation, lines[c], walk);
#endif
        parts[c].first += term;
        parts[c].second += term * deviation;
        if (c == 0) ++count;
      }
    }
#if FORWARD
    const real total = parts[0].count + count;
    UNROLL
    for (int c = 0; c < CHANNELS; ++c) {
      parts[c].count = total;
      parts[c] = recentred(parts[c]);
    }
#endif
    first += walk.period;
    if (first >= walk.end) return;
    load_burst(burst, walk, first);
  }
}

// burst holds the walk's last burst.
FUNCTION void apply(Burst* burst, const Line* lines, Walk walk) {
  for (index_t first = last_burst(walk);;) {
    UNROLL
    for (int i = 0; i < BURST; ++i) {
      const index_t index = first + i * walk.spacing;
      if (index >= walk.end) continue;
      real results[WIDTH], gradients[WIDTH];
      u32 gates = 0;
      UNROLL
      for (int j = 0; j < WIDTH; ++j) {
        const Line line = lines[j % CHANNELS];
        const real deviation = UNPACK(X, burst->packs[i].x, j) - line.centre;
        if (FORWARD) {
          const real z = activation_input(burst->packs + i, j, deviation * line.gain + line.bias);
          results[j] = activate(ACTIVATION, z, walk.tensors.activation_parameter);
          if (HAS_MASK && gate_bit(ACTIVATION, z)) gates |= 1 << j;
        } else {
          gradients[j] = gradient_at(burst, i, j, deviation, line, walk);
          results[j] = TRAINING ? gradients[j] * line.gain + (deviation * line.slope + line.offset)
                                : gradients[j] * line.gain;
        }
      }
      const Offsets at = offsets_of(walk, index);
      const index_t position = at.of[position_view];
      store_packs(walk.tensors, at, results, gradients, RAGGED ? -position : 0,
                  RAGGED ? walk.row_length - position : WIDTH);
      if (HAS_MASK && FORWARD) walk.mask[at.of[mask_view]] = (u8)gates;
    }
    first -= walk.period;
    if (first < walk.first) return;
    load_burst(burst, walk, first);
  }
}
