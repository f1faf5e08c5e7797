// Sums, in a fixed order. A work-item loads BATCH terms at a time, which lie `batch_step` apart
// along one summed axis. Each output has `parts` teams, whose members all take turns at its
// batches. With several parts, y holds a sum for each and a second launch adds them. Memory
// bandwidth is the limit.
//
// X, Y          element types
// WIDTH         elements in a pack of x
// OUTPUT_WIDTH  WIDTH when a pack runs along the outputs, 1 when it runs along the terms
#define LOOP_VIEWS 2
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"
#include "gpu/lib/team.cl"

enum { x_view, y_view };  // of the outputs
enum { place_view = 1 };  // of the batches: where along its axis a batch starts

KERNEL void sum(INPUT(X, x), OUTPUT(Y, y), Loops outputs, Loops batches, real alpha, real beta,
                int team_size_log2, int members_are_neighbours, index_t axis_length,
                index_t batch_step, index_t batch_stride, index_t parts, index_t part_stride,
                DIVISOR(groups_per_part)) {
  LOCATE(x);
  LOCATE(y);
  SHARED real scratch[OUTPUT_WIDTH * GROUP_SIZE];
  const Team team = join_team(team_size_log2, members_are_neighbours);
  const index_t part = DIVIDE((index_t)group_id(), groups_per_part);
  const index_t output =
      (group_id() - part * groups_per_part) * (GROUP_SIZE >> team_size_log2) + team.in_group;
  const bool has_output = output < outputs.count;
  const Offsets at = offsets_at(outputs, has_output ? output : 0);

  real sums[WIDTH];
  UNROLL
  for (int i = 0; i < WIDTH; ++i) sums[i] = 0;
  const index_t end = has_output ? batches.count : 0;
  NO_UNROLL
  for (index_t batch = part * team.size + team.member; batch < end; batch += parts * team.size) {
    const Offsets start = offsets_at(batches, batch);
    const index_t first = at.of[x_view] + start.of[x_view];
    const index_t room = axis_length - start.of[place_view];
    u32 packs[BATCH][PACK_WORDS(X, WIDTH)];
    UNROLL
    for (int term = 0; term < BATCH; ++term) {
      // Past the axis it loads the first term again, which is cheaper than a branch, and drops it.
      const bool exists = term * batch_step < room;
      LOAD_PACK(packs[term], x + (exists ? first + term * batch_stride : first), WIDTH);
      UNROLL
      for (int i = 0; i < PACK_WORDS(X, WIDTH); ++i) packs[term][i] = exists ? packs[term][i] : 0;
    }
    UNROLL
    for (int i = 0; i < WIDTH; ++i) {
      real few = UNPACK(X, packs[0], i);
      UNROLL
      for (int term = 1; term < BATCH; ++term) few += UNPACK(X, packs[term], i);
      sums[i] += few;
    }
  }
  UNROLL
  for (int i = OUTPUT_WIDTH; i < WIDTH; ++i) sums[0] += sums[i];

  COMBINE_IN_TEAM(COMBINE_SUM, team, sums, OUTPUT_WIDTH, scratch);
  if (has_output && team.member == 0) {
    GLOBAL Y* const destination = y + (at.of[y_view] + part * part_stride);
    STORE_SCALED_VALUES(Y, destination, sums, OUTPUT_WIDTH, alpha, beta);
  }
}
