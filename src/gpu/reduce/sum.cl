// Sums, in a fixed order. A team takes one part of the terms of one output, and its members take
// turns at them, IN_FLIGHT loads at a time. With several parts, y holds a sum for each and a second
// launch adds them. Memory bandwidth is the limit.
//
// X, Y          element types
// WIDTH         elements in a pack of x
// OUTPUT_WIDTH  WIDTH when a pack runs along the outputs, 1 when it runs along the terms
#define LOOP_VIEWS 2
#include "gpu/lib/loops.cl"
#include "gpu/lib/pack.cl"
#include "gpu/lib/team.cl"

#define IN_FLIGHT 4

enum { x_view, y_view };

KERNEL void sum(INPUT(X, x), OUTPUT(Y, y), Loops outputs, Loops terms, real alpha, real beta,
                int team_size_log2, int members_are_neighbours, index_t terms_per_part,
                index_t part_stride, DIVISOR(groups_per_part)) {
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
  const index_t begin = part * terms_per_part;
  const index_t end = has_output ? begin + MIN(terms_per_part, terms.count - begin) : 0;
  NO_UNROLL
  for (index_t first = begin + team.member; first < end; first += IN_FLIGHT * team.size) {
    u32 packs[IN_FLIGHT][PACK_WORDS(X, WIDTH)];
    UNROLL
    for (int load = 0; load < IN_FLIGHT; ++load) {
      const index_t term = first + load * team.size;
      CLEAR_PACK(packs[load]);
      if (term < end)
        LOAD_PACK(packs[load], x + (at.of[x_view] + offsets_at(terms, term).of[x_view]), WIDTH);
    }
    UNROLL
    for (int i = 0; i < WIDTH; ++i) {
      real few = 0;
      UNROLL
      for (int load = 0; load < IN_FLIGHT; ++load) few += UNPACK(X, packs[load], i);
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
