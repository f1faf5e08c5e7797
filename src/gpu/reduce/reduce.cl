// Reduces, in a fixed order. A work-item loads BURST terms at a time, which lie `burst_step` apart
// along one summed axis. Each output has `parts` teams, whose members all take turns at its
// bursts. With several parts, y holds a result for each and a second launch reduces them. Memory
// bandwidth is the limit.
//
// X, F, Y       the types of x, factor and y (see numbers.cl)
// WIDTH         elements in a pack of x
// OUTPUT_WIDTH  WIDTH when a pack runs along the outputs, 1 when it runs along the terms
#define LOOP_VIEWS 3
#include "gpu/lib/loops.cl"
#include "gpu/lib/team.cl"
#include "gpu/reduce/totals.cl"

#define MERGED(a, b) merged(a, b, p)

enum { x_view, y_view, factor_view };  // of the outputs
enum { place_view = 1 };               // of the bursts: where along its axis a burst starts

// Within the least local memory that a device may have.
enum { merged_at_once = TOTAL_REALS > 2 ? MIN(OUTPUT_WIDTH, 2) : OUTPUT_WIDTH };

FUNCTION void keep_if(bool exists, u32* pack, int words) {
  UNROLL
  for (int i = 0; i < MAX_PACK_WORDS; ++i) {
    if (i < words) pack[i] = exists ? pack[i] : 0;
  }
}

KERNEL void reduce(INPUT(X, x), INPUT(F, factor), OUTPUT(Y, y), Loops outputs, Loops bursts,
                   real alpha, real beta, real p, int team_size_log2, int members_are_neighbours,
                   index_t axis_length, index_t burst_step, index_t burst_stride,
                   index_t factor_stride, index_t parts, index_t part_stride,
                   DIVISOR(groups_per_part)) {
  LOCATE(x);
  LOCATE(factor);
  LOCATE(y);
  SHARED Total scratch[merged_at_once * GROUP_SIZE];
  const Team team = join_team(team_size_log2, members_are_neighbours);
  const index_t part = DIVIDE((index_t)group_id(), groups_per_part);
  const index_t output =
      (group_id() - part * groups_per_part) * (GROUP_SIZE >> team_size_log2) + team.in_group;
  const bool has_output = output < outputs.count;
  const Offsets at = offsets_at(outputs, has_output ? output : 0);

  Total totals[WIDTH];
  UNROLL
  for (int i = 0; i < WIDTH; ++i) totals[i] = no_total(p);
  const index_t end = has_output ? bursts.count : 0;
  NO_UNROLL
  for (index_t burst = part * team.size + team.member; burst < end; burst += parts * team.size) {
    const Offsets start = offsets_at(bursts, burst);
    const index_t first = at.of[x_view] + start.of[x_view];
    const index_t first_factor = at.of[factor_view] + start.of[factor_view];
    const index_t room = axis_length - start.of[place_view];
    u32 packs[BURST][NUMBER_WORDS(X, WIDTH)];
    u32 factors[BURST][NUMBER_WORDS(F, WIDTH)];
    UNROLL
    for (int term = 0; term < BURST; ++term) {
      // Past the axis it loads the first term again, which is cheaper than a branch, and drops it.
      const bool exists = term * burst_step < room;
      LOAD_NUMBERS(X, packs[term], x, exists ? first + term * burst_stride : first, WIDTH);
      keep_if(exists, packs[term], NUMBER_WORDS(X, WIDTH));
      CLEAR_PACK(factors[term]);
      if (!has_factor) continue;
      LOAD_NUMBERS(F, factors[term], factor, first_factor + (exists ? term * factor_stride : 0),
                   WIDTH);
      keep_if(exists, factors[term], NUMBER_WORDS(F, WIDTH));
    }
    UNROLL
    for (int i = 0; i < WIDTH; ++i) {
      Total few = total_of(UNPACK_NUMBER(X, packs[0], i), UNPACK_NUMBER(F, factors[0], i));
      UNROLL
      for (int term = 1; term < BURST; ++term) {
        if (has_scale && term * burst_step >= room) break;
        few = MERGED(
            few, total_of(UNPACK_NUMBER(X, packs[term], i), UNPACK_NUMBER(F, factors[term], i)));
      }
      totals[i] = MERGED(totals[i], few);
    }
  }
  UNROLL
  for (int i = OUTPUT_WIDTH; i < WIDTH; ++i) totals[0] = MERGED(totals[0], totals[i]);

  UNROLL
  for (int i = 0; i < OUTPUT_WIDTH; i += merged_at_once) {
    COMBINE_IN_TEAM(MERGED, team, totals + i, merged_at_once, scratch);
  }
  if (has_output && team.member == 0) {
    Complex results[OUTPUT_WIDTH];
    UNROLL
    for (int i = 0; i < OUTPUT_WIDTH; ++i) results[i] = result_of(totals[i], p);
    STORE_SCALED_NUMBERS(Y, y, at.of[y_view] + part * part_stride, results, OUTPUT_WIDTH, alpha,
                         beta);
  }
}
