// Pooling under wide windows: a team of neighbouring work-items for each result.
//
// Tiling: the members take turns along a window's rows, 2^COLUMN_LOG2 of them abreast, and further
// members take other rows. Limit: the rate of single loads, which are coalesced in a planar tensor.
#define SEARCH_LOOP
#include "gpu/lib/team.cl"
#include "gpu/pool/search.cl"

// The maximum of some of a window's pixels.
typedef struct {
  real value;
  index_t winner;
  index_t order;  // of that pixel in the plain walk, or -1 if there is none
} Best;

// As in the plain walk, the first of equal values wins, or else the last NaN.
FUNCTION Best better_of(Best a, Best b) {
  if (a.order < 0 || b.order < 0) return a.order < 0 ? b : a;
  const Best first = a.order < b.order ? a : b, last = a.order < b.order ? b : a;
  return last.value > first.value || last.value != last.value ? last : first;
}

// Leaves the team's best with its first member.
FUNCTION Best best_in_team(Team team, Best best, LOCAL Best* scratch) {
  for (int step = team.size / 2; step > 0; step /= 2) {
    scratch[local_id()] = best;
    group_barrier();
    if (team.member < step) best = better_of(best, scratch[local_id() + step]);
    group_barrier();
  }
  return best;
}

KERNEL void pool_teams(FORWARD_PARAMETERS) {
  SHARED Best bests[TASK == MAXIMUM ? GROUP_SIZE : 1];
  SHARED real sums[GROUP_SIZE];
  LOCATE(x);
  LOCATE(y);
  LOCATE(keys);
  const Team team = join_team(TEAM_LOG2, true);
  const index_t number = (index_t)group_id() * (GROUP_SIZE >> TEAM_LOG2) + team.in_group;
  LOCATE_TILE(MIN(number, tiles.count - 1));
  const index_t o = at.of[frame_view], p = at.of[row_view], q = at.of[column_view];
  const Window deep = window_of(frames, o);
  const Window down = window_of(rows, p);
  const Window across = window_of(columns, q);
  const index_t height = MAX(down.end - down.begin, 0), width = MAX(across.end - across.begin, 0);

  Best best = {lowest, NO_WINNER, -1};
  real sum = 0;
  NO_UNROLL
  for (index_t line = team.member >> COLUMN_LOG2; line < MAX(deep.end - deep.begin, 0) * height;
       line += team.size >> COLUMN_LOG2) {
    const index_t frame = VOLUME ? line / height : 0;
    const index_t t = deep.begin + frame, r = down.begin + line - frame * height;
    const index_t d = deep.start + t * DILATION(frames), h = down.start + r * DILATION(rows);
    const index_t row_index = index_along(frames, t, d) + index_along(rows, r, h);
    real row_sum = 0;  // short sums round less
    _Pragma("unroll 4") for (index_t i = team.member & ((1 << COLUMN_LOG2) - 1); i < width;
                             i += 1 << COLUMN_LOG2) {
      const index_t s = across.begin + i, w = across.start + s * DILATION(columns);
      const real value = TO_REAL(T, *PIXEL(x, x, d, h, w));
      row_sum += value;
      if (TASK == MAXIMUM && displaces(value, best.value, best.order < 0)) {
        best.value = value;
        best.winner = row_index + index_along(columns, s, w);
        best.order = line * width + i;
      }
    }
    sum += row_sum;
  }

  if (TASK == MAXIMUM) best = best_in_team(team, best, bests);
  if (TASK == AVERAGE) {
    const real divisor = divisor_of(frames, rows, columns, deep, down, across);
    best.value = quotient(sum_in_team(team, sum, sums), divisor, real_reciprocal(divisor));
  }
  if (team.member > 0 || number >= tiles.count) return;
  if (HAS_KEYS) STORE_WINNERS(PIXEL(keys, keys, o, p, q), &best.winner, 1);
  STORE_SCALED_VALUES(T, PIXEL(y, y, o, p, q), &best.value, 1, alpha, beta);
}
