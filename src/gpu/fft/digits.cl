// A tile is an array with one index for each stage, a digit of the points' position along one axis,
// and a last index that counts its lines. tile.hpp and tile_layout.hpp explain these lists.
#include "gpu/lib/complex.cl"

#define LAST_STAGE (STAGES - 1)
#define LINE_DIGIT STAGES
// The row of `orders` for the second visit to stage 0, which ends a round trip.
#define CLOSING STAGES
// And that for the mirror stage, which visits the last stage's butterflies again.
#define MIRRORING (STAGES + 1)

CONSTANT int radices[] = {RADICES};
CONSTANT int axes[] = {DIGIT_AXES};
CONSTANT int spans[] = {SPANS};
CONSTANT int weights[] = {WEIGHTS};
CONSTANT int pitches[] = {PITCHES};
CONSTANT int orders[] = {ORDERS};

// The groups of a cluster share out the values of digit 0, and the butterflies of stage 0.
#define HELD_VALUES (radices[0] / CLUSTER)
#define CLUSTER_RANK ((int)((u32)group_id() % CLUSTER))
#define BUTTERFLIES(stage) (TILE_POINTS / CLUSTER / radices[stage])
#define ROUNDS(stage) CEIL_DIV(BUTTERFLIES(stage), GROUP_SIZE)

// In a pass that mirrors, the values of digit 0 take their slots in the order 0, radix / 2, 1, -1,
// 2, -2, so that a group holds the mirror images of its own points.
#define PAIRS_SLOTS (MIRRORS && CLUSTER > 1)

FUNCTION int slot_of(int value) {
  if (!PAIRS_SLOTS) return value;
  return 2 * value < radices[0] ? 2 * value : 2 * (radices[0] - value) % radices[0] + 1;
}

FUNCTION int value_in(int slot) {
  if (!PAIRS_SLOTS) return slot;
  return slot == 1 ? radices[0] / 2 : (slot & 1) != 0 ? radices[0] - (slot >> 1) : slot >> 1;
}

// Where a butterfly's first point is.
typedef struct {
  int cell;  // in local memory
  int line;
  int position[2];   // along each axis, before the first stage
  int frequency[2];  // after the last
  int twiddle;       // the part of its position that later stages resolve
} Place;

FUNCTION bool has_butterfly(int stage, int round) {
  return BUTTERFLIES(stage) % GROUP_SIZE == 0 ||
         round * GROUP_SIZE + local_id() < BUTTERFLIES(stage);
}

FUNCTION Place place_of(int visit, int round) {
  const int stage = visit == MIRRORING ? LAST_STAGE : visit % STAGES;
  u32 rest = round * GROUP_SIZE + local_id() + (stage == 0 ? CLUSTER_RANK * BUTTERFLIES(0) : 0);
  Place place = {0, 0, {0, 0}, {0, 0}, 0};
  UNROLL
  for (int i = 0; i < STAGES; ++i) {
    const int digit = orders[visit * STAGES + i];
    const u32 count = digit == 0 ? HELD_VALUES : radices[digit];
    int value = rest % count;
    rest /= count;
    place.cell += value * pitches[digit];
    if (digit == 0) value = value_in(value + CLUSTER_RANK * HELD_VALUES);
    if (digit == LINE_DIGIT) {
      place.line = value;
    } else {
      place.position[axes[digit]] += value * spans[digit];
      place.frequency[axes[digit]] += value * weights[digit];
      if (digit > stage && axes[digit] == axes[stage]) place.twiddle += value * spans[digit];
    }
  }
  return place;
}

FUNCTION LOCAL Complex* cell_of(LOCAL Complex* tile, int stage, Place place, int point) {
#if CLUSTER > 1
  if (stage == 0) {
    return ptx::in_cluster_block(tile + place.cell, slot_of(point) / HELD_VALUES) +
           slot_of(point) % HELD_VALUES * pitches[0];
  }
#endif
  return tile + place.cell + point * pitches[stage];
}

FUNCTION void read_tile(Complex* points, LOCAL Complex* tile, int stage, Place place) {
  UNROLL
  for (int i = 0; i < radices[stage]; ++i) points[i] = *cell_of(tile, stage, place, i);
}

FUNCTION void write_tile(LOCAL Complex* tile, const Complex* points, int stage, Place place) {
  UNROLL
  for (int i = 0; i < radices[stage]; ++i) *cell_of(tile, stage, place, i) = points[i];
}
