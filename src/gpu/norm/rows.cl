// Layer and RMS norm. A team takes a row and holds it in registers, PACKS packs to a member, so
// each tensor is read once and memory bandwidth is the limit. Backward, a team goes on to further
// rows and keeps its own sums of the parameters' gradients, which its work-group leaves in `pairs`.
//
// A longer row is CHUNKED, and read again for each step. A launch of its own then finds the
// parameters' gradients, and its work-groups take a slice of the features each.
//
// TEAM_LOG2    the size of a team
// NEIGHBOURS   packs, and neighbouring work-items, run along a row. Otherwise both run across the
//              rows, and a team takes as many rows as a pack has elements
// DEPTH        the inner loops over the rows
#include "gpu/lib/team.cl"
#include "gpu/norm/features.cl"

enum { mean_view = first_own_view, spread_view };

#define TEAM_SIZE (1 << TEAM_LOG2)
#define TEAMS (GROUP_SIZE / TEAM_SIZE)
#define ROWS (NEIGHBOURS ? 1 : WIDTH)  // of a team
#define SPAN (WIDTH / ROWS)            // features in a pack
#define OWN (PACKS * SPAN)             // features of a work-item
#define CHUNK (OWN * TEAM_SIZE)
#define SUMS_AT_ONCE 16
#define SUMS_PITCH (GROUP_SIZE + TEAMS % 32)  // which keeps the banks apart
#define SCRATCH_REALS \
  MAX((SUMS ? SUMS_AT_ONCE : 2) * (GROUP_SIZE + 1), ROWS > 1 ? 2 * ROWS * (SUMS_PITCH + TEAMS) : 0)

typedef struct {
  Tensors tensors;
  GLOBAL const SCALE* scale;
  GLOBAL const BIAS* bias;
  index_t scale_step, bias_step;
  index_t features;
  Offsets start;
  Offsets feature_steps;
  Spread spreads[ROWS];
} Row;

FUNCTION Offsets offsets_in(Row row, index_t feature) {
  Offsets at = row.start;
#define ADVANCE(T, view) \
  at.of[view] += NEIGHBOURS && T##_PACKED ? feature : feature * row.feature_steps.of[view]
  ADVANCE(RESULT, result_view);
  ADVANCE(X, x_view);
  ADVANCE(DY, dy_view);
  ADVANCE(EXTRA, extra_view);
  ADVANCE(DRESIDUAL, dresidual_view);
  return at;
}

// Loads are not predicated, which lets them all start at once.
FUNCTION void load_chunk(Packs* packs, Row row, index_t first) {
  UNROLL
  for (int i = 0; i < PACKS; ++i) {
    const index_t feature = MIN(first + i * TEAM_SIZE * SPAN, row.features - SPAN);
    load_packs(packs + i, row.tensors, offsets_in(row, feature));
  }
}

// Of the row at this index, if there is one.
FUNCTION void prefetch_row(Row row, Loops all_rows, index_t index, index_t first) {
  if (index < 0) return;
  row.start = offsets_at(all_rows, index);
  UNROLL
  for (int i = 0; i < PACKS; ++i)
    prefetch_packs(row.tensors,
                   offsets_in(row, MIN(first + i * TEAM_SIZE * SPAN, row.features - SPAN)));
}

// scale and bias are read again for each row, from the first-level cache, to save registers.
FUNCTION Elements elements_of(const Packs* packs, Row row, index_t feature) {
  u32 scales[PACK_WORDS(SCALE, SPAN)], biases[PACK_WORDS(BIAS, SPAN)];
#define LOAD_PARAMETERS(T, words, start, step) \
  if (HAS_##T)                                 \
  LOAD_STRIDED(T##_PACKED, words, (start) + feature * (T##_PACKED ? 1 : (step)), step, SPAN)
  LOAD_PARAMETERS(SCALE, scales, row.scale, row.scale_step);
  LOAD_PARAMETERS(BIAS, biases, row.bias, row.bias_step);
  Elements e;
  UNROLL
  for (int j = 0; j < WIDTH; ++j) {
    set_element(&e, j, packs, row.tensors, row.spreads[j % ROWS],
                HAS_SCALE ? UNPACK(SCALE, scales, j % SPAN) : 1,
                HAS_BIAS ? UNPACK(BIAS, biases, j % SPAN) : 0);
  }
  return e;
}

// Runs the statement that follows on each of this work-item's packs, packs[i] at feature.
#define FOR_EACH_PACK_FROM(first)                      \
  UNROLL for (int i = 0, feature = (first); i < PACKS; \
              ++i, feature += TEAM_SIZE * SPAN) if (feature < features)
#if CHUNKED
#define FOR_EACH_PACK                                                                        \
  for (index_t first = own_start; first < features && (load_chunk(packs, row, first), true); \
       first += CHUNK)                                                                       \
  FOR_EACH_PACK_FROM(first)
#else
#define FOR_EACH_PACK FOR_EACH_PACK_FROM(own_start)
#endif

// Gives every member the team's totals of `count` sums for each row. The whole group calls it.
FUNCTION void sum_rows(Team team, real* sums, int count, LOCAL real* scratch) {
  if (ROWS == 1) {
    if (count == 1) sums[0] = sum_in_team(team, sums[0], scratch);
    if (count == 2) sum_pair_in_team(team, sums, scratch);
    return;
  }
  // With so many sums, a butterfly costs more than having one work-item make each total.
  LOCAL real* const totals = scratch + 2 * ROWS * SUMS_PITCH;
  UNROLL
  for (int i = 0; i < 2 * ROWS; ++i) {
    if (i < count * ROWS) scratch[i * SUMS_PITCH + local_id()] = sums[i];
  }
  group_barrier();
  for (int i = team.member; i < count * ROWS; i += TEAM_SIZE) {
    real total = 0;
    _Pragma("unroll 16") for (int member = 0; member < TEAM_SIZE; ++member) total +=
        scratch[i * SUMS_PITCH + member * TEAMS + team.in_group];
    totals[i * TEAMS + team.in_group] = total;
  }
  group_barrier();
  UNROLL
  for (int i = 0; i < 2 * ROWS; ++i) {
    if (i < count * ROWS) sums[i] = totals[i * TEAMS + team.in_group];
  }
}

// Adds up the teams' sums, which alternate between dbias and dscale. The whole group calls it.
FUNCTION void leave_pairs(GLOBAL real* pairs, const real* sums, index_t first, index_t features,
                          LOCAL real* scratch) {
  UNROLL
  for (int start = 0; start < 2 * OWN; start += SUMS_AT_ONCE) {
    const int count = MIN(SUMS_AT_ONCE, 2 * OWN - start);
    UNROLL
    for (int i = 0; i < SUMS_AT_ONCE; ++i) {
      if (i < count) scratch[i * (GROUP_SIZE + 1) + local_id()] = sums[start + i];
    }
    group_barrier();
    for (int task = local_id(); task < count * TEAM_SIZE; task += GROUP_SIZE) {
      const int i = task % count, member = task / count;
      real total = 0;
      _Pragma("unroll 16") for (int team = 0; team < TEAMS; ++team) {
        total += scratch[i * (GROUP_SIZE + 1) +
                         (NEIGHBOURS ? team * TEAM_SIZE + member : member * TEAMS + team)];
      }
      const int own = (start + i) / 2;
      const index_t feature = first + (own / SPAN * TEAM_SIZE + member) * SPAN + own % SPAN;
      if (feature < features) pairs[2 * feature + i % 2] = total;
    }
    group_barrier();
  }
}

// The statistics' offsets come from `loops`.
KERNEL void rows(TENSOR_PARAMETERS, AWAITED(SCALE, scale), AWAITED(BIAS, bias), IN_PLACE(u16, mean),
                 IN_PLACE(u16, spread), OUTPUT(real, pairs), Loops loops, Offsets feature_steps,
                 Statistics statistics, real alpha, real beta, real activation_parameter,
                 real epsilon, real per_feature, index_t features, index_t scale_step,
                 index_t bias_step, DIVISOR(slices), index_t shares, int first_wave) {
  BEGIN_TENSORS;
  LOCATE(scale);
  LOCATE(bias);
  LOCATE(mean);
  LOCATE(spread);
  LOCATE(pairs);
  SHARED real scratch[SCRATCH_REALS];
  const Team team = join_team(TEAM_LOG2, NEIGHBOURS);
  const index_t share = SUMS ? DIVIDE(group_id(), slices) : group_id();
  const index_t slice_start = SUMS ? (group_id() - share * slices) * CHUNK : 0;
  const index_t own_start = slice_start + team.member * SPAN;
  Loops all_rows = loops;
  all_rows.inner_loops = DEPTH;
  Row row = {tensors, scale, bias, scale_step, bias_step, features, steps, feature_steps, {{0}}};
  real parameter_sums[2 * OWN];
  UNROLL
  for (int i = 0; i < 2 * OWN; ++i) parameter_sums[i] = 0;
  // The last rows come first: whatever made them has left them in the cache.
  const index_t last_index = all_rows.count - TEAMS + team.in_group;
  if (STARTS_EARLY && group_id() < first_wave)
    prefetch_row(row, all_rows, last_index - share * TEAMS, own_start);
  PREFETCH_PARAMETERS(scale, scale_step, bias, bias_step, features);
  await_earlier_kernels();

  for (index_t done = share * TEAMS; done < all_rows.count; done += shares * TEAMS) {
    const index_t index = last_index - done;
    const bool exists = index >= 0;
    row.start = offsets_at(all_rows, MAX(index, 0));
    Packs packs[PACKS];
    if (!CHUNKED) load_chunk(packs, row, own_start);
    // For each row: the sum of the squares or the products, and then the plain one.
    real sums[2 * ROWS];
    UNROLL
    for (int i = 0; i < 2 * ROWS; ++i) sums[i] = 0;
    real* const products = sums;
    real* const plain = sums + ROWS;
#define STATISTIC_AT(name, r) (row.start.of[name##_view] + (r)*statistics.name.stride)

#if FORWARD
    real centre[ROWS];
    UNROLL
    for (int r = 0; r < ROWS; ++r) centre[r] = 0;
    if (CENTRED) {
      FOR_EACH_PACK {
        UNROLL for (int j = 0; j < WIDTH; ++j) centre[j % ROWS] += UNPACK(X, packs[i].x, j);
      }
      sum_rows(team, centre, 1, scratch);
      UNROLL
      for (int r = 0; r < ROWS; ++r) centre[r] *= per_feature;
    }
    FOR_EACH_PACK {
      UNROLL
      for (int j = 0; j < WIDTH; ++j) {
        const real deviation = UNPACK(X, packs[i].x, j) - centre[j % ROWS];
        if (CENTRED) plain[j % ROWS] += deviation;
        products[j % ROWS] += deviation * deviation;
      }
    }
    sum_rows(team, sums, 1 + CENTRED, scratch);
    UNROLL
    for (int r = 0; r < ROWS; ++r) {
      row.spreads[r] =
          spread_about(centre[r], plain[r] * per_feature, products[r] * per_feature, epsilon);
    }
    if (exists && team.member == 0) {
      UNROLL
      for (int r = 0; r < ROWS; ++r) {
        write_vector(mean, statistics.mean, STATISTIC_AT(mean, r), row.spreads[r].mean, 0, 0);
        write_vector(spread, statistics.spread, STATISTIC_AT(spread, r), row.spreads[r].inverse_std,
                     0, 0);
      }
    }
#else
    UNROLL
    for (int r = 0; r < ROWS; ++r) {
      row.spreads[r].mean =
          CENTRED ? read_vector(mean, statistics.mean, STATISTIC_AT(mean, r), 0) : 0;
      row.spreads[r].inverse_std =
          read_vector(spread, statistics.spread, STATISTIC_AT(spread, r), 0);
    }
    if (SUMS) prefetch_row(row, all_rows, index - shares * TEAMS, own_start);
    FOR_EACH_PACK {
      const Elements e = elements_of(packs + i, row, feature);
      UNROLL
      for (int j = 0; j < WIDTH; ++j) {
        if (SUMS && exists) {
          parameter_sums[2 * (i * SPAN + j % SPAN)] += e.outcome[j];
          parameter_sums[2 * (i * SPAN + j % SPAN) + 1] += e.outcome[j] * e.standard[j];
        }
        add_element(plain + j % ROWS, products + j % ROWS, &e, j);
      }
    }
    if (HAS_RESULT) sum_rows(team, sums, 1 + CENTRED, scratch);
#endif

    if (APPLIES && exists) {
      FOR_EACH_PACK {
        const Elements e = elements_of(packs + i, row, feature);
        real results[WIDTH];
        UNROLL
        for (int j = 0; j < WIDTH; ++j) {
          const int r = j % ROWS;
          results[j] =
              result_of(&e, j, row.spreads[r], plain[r] * per_feature, products[r] * per_feature);
        }
        store_packs(tensors, offsets_in(row, feature), results, e.outcome, 0, WIDTH);
      }
    }
  }
  if (SUMS && ROWS > 1) group_barrier();
  if (SUMS)
    leave_pairs(pairs + share * 2 * features, parameter_sums, slice_start, features, scratch);
}
