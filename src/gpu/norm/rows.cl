// Layer and RMS norm. A team takes a row and holds it in registers, PACKS packs to a member, so
// each tensor is read once and memory bandwidth is the limit. Backward, a team goes on to further
// rows and keeps its own sums of the parameters' gradients, which its work-group leaves in `pairs`.
//
// A longer row is CHUNKED, and read again for each step. A launch of its own then finds the
// parameters' gradients, and its work-groups take a slice of the features each.
//
// TEAM_LOG2    the size of a team
// NEIGHBOURS   the members of a team are neighbours; otherwise the teams are, as are their rows
// CENTRED      layer norm
// SUMS         sums the parameters' gradients
// DEPTH        the inner loops over the rows
// SCALE, BIAS  their types, with HAS_SCALE, SCALE_PACKED and so on as in tensors.cl
#include "gpu/lib/team.cl"
#include "gpu/norm/tensors.cl"
#include "gpu/norm/vectors.cl"

enum { mean_view = first_own_view, spread_view };

#define TEAM_SIZE (1 << TEAM_LOG2)
#define TEAMS (GROUP_SIZE / TEAM_SIZE)
#define OWN (PACKS * WIDTH)  // elements of a work-item
#define CHUNK (OWN * TEAM_SIZE)
#define APPLIES (HAS_RESULT || HAS_DRESIDUAL)
#define SUMS_AT_ONCE 16

typedef struct {
  Tensors tensors;
  GLOBAL const SCALE* scale;
  GLOBAL const BIAS* bias;
  index_t scale_step, bias_step;
  index_t features;
  Offsets start;
  real mean, inverse_std;
} Row;

FUNCTION Offsets offsets_in(Row row, index_t feature) {
  Offsets at = row.start;
#define ADVANCE(T, view) at.of[view] += T##_PACKED ? feature : feature * row.tensors.steps.of[view]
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
    const index_t feature = MIN(first + i * TEAM_SIZE * WIDTH, row.features - WIDTH);
    load_packs(packs + i, row.tensors, offsets_in(row, feature));
  }
}

// Of the row at this index, if there is one.
FUNCTION void prefetch_row(Row row, Loops all_rows, index_t index, index_t first) {
  if (!NEIGHBOURS || index < 0) return;
  row.start = offsets_at(all_rows, index);
  UNROLL
  for (int i = 0; i < PACKS; ++i)
    prefetch_packs(row.tensors,
                   offsets_in(row, MIN(first + i * TEAM_SIZE * WIDTH, row.features - WIDTH)));
}

// The elements of one pack on their way through the formula.
typedef struct {
  real standard[WIDTH];  // (x - mean) * inverse_std
  real scale[WIDTH];
  real outcome[WIDTH];  // y, or g
} Elements;

// scale and bias are read again for each row, from the first-level cache, to save registers.
FUNCTION Elements elements_of(const Packs* packs, Row row, index_t feature) {
  u32 scales[PACK_WORDS(SCALE, WIDTH)], biases[PACK_WORDS(BIAS, WIDTH)];
  if (HAS_SCALE) {
    LOAD_ANY(SCALE, scales, row.scale + feature * (SCALE_PACKED ? 1 : row.scale_step),
             row.scale_step);
  }
  if (HAS_BIAS) {
    LOAD_ANY(BIAS, biases, row.bias + feature * (BIAS_PACKED ? 1 : row.bias_step), row.bias_step);
  }
  Elements e;
  UNROLL
  for (int j = 0; j < WIDTH; ++j) {
    const real deviation = UNPACK(X, packs->x, j) - row.mean;
    e.standard[j] = deviation * row.inverse_std;
    e.scale[j] = HAS_SCALE ? UNPACK(SCALE, scales, j) : 1;
    const real gain = row.inverse_std * e.scale[j];
    const real z = HAS_BIAS ? deviation * gain + UNPACK(BIAS, biases, j) : deviation * gain;
    e.outcome[j] = FORWARD ? activate(ACTIVATION, activation_input(packs, j, z),
                                      row.tensors.activation_parameter)
                           : gated_dy(row.tensors, packs, j, z);
  }
  return e;
}

// Runs the statement that follows on each of this work-item's packs, packs[i] at feature.
#define FOR_EACH_PACK_FROM(first)                      \
  UNROLL for (int i = 0, feature = (first); i < PACKS; \
              ++i, feature += TEAM_SIZE * WIDTH) if (feature < features)
#if CHUNKED
#define FOR_EACH_PACK                                                                        \
  for (index_t first = own_start; first < features && (load_chunk(packs, row, first), true); \
       first += CHUNK)                                                                       \
  FOR_EACH_PACK_FROM(first)
#else
#define FOR_EACH_PACK FOR_EACH_PACK_FROM(own_start)
#endif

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
      const index_t feature = first + (own / WIDTH * TEAM_SIZE + member) * WIDTH + own % WIDTH;
      if (feature < features) pairs[2 * feature + i % 2] = total;
    }
    group_barrier();
  }
}

// The statistics' offsets come from `all_rows`, so their Vectors give only their formats.
typedef struct {
  Vector mean, spread;
} Statistics;

KERNEL void rows(TENSOR_PARAMETERS, AWAITED(SCALE, scale), AWAITED(BIAS, bias), IN_PLACE(u16, mean),
                 IN_PLACE(u16, spread), OUTPUT(real, pairs), Loops loops, Statistics statistics,
                 real alpha, real beta, real activation_parameter, real epsilon, real per_feature,
                 index_t features, index_t scale_step, index_t bias_step, DIVISOR(slices),
                 index_t shares) {
  BEGIN_TENSORS;
  LOCATE(scale);
  LOCATE(bias);
  LOCATE(mean);
  LOCATE(spread);
  LOCATE(pairs);
  SHARED real scratch[(SUMS ? SUMS_AT_ONCE : 2) * (GROUP_SIZE + 1)];
  const Team team = join_team(TEAM_LOG2, NEIGHBOURS);
  const index_t share = SUMS ? DIVIDE(group_id(), slices) : group_id();
  const index_t slice_start = SUMS ? (group_id() - share * slices) * CHUNK : 0;
  const index_t own_start = slice_start + team.member * WIDTH;
  Loops all_rows = loops;
  all_rows.inner_loops = DEPTH;
  Row row = {tensors, scale, bias, scale_step, bias_step, features, steps, 0, 0};
  real parameter_sums[2 * OWN];
  UNROLL
  for (int i = 0; i < 2 * OWN; ++i) parameter_sums[i] = 0;
  // The last rows come first: whatever made them has left them in the cache.
  const index_t last_index = all_rows.count - TEAMS + team.in_group;
  if (STARTS_EARLY) prefetch_row(row, all_rows, last_index - share * TEAMS, own_start);
  await_earlier_kernels();

  for (index_t done = share * TEAMS; done < all_rows.count; done += shares * TEAMS) {
    const index_t index = last_index - done;
    const bool exists = index >= 0;
    row.start = offsets_at(all_rows, MAX(index, 0));
    Packs packs[PACKS];
    if (!CHUNKED) load_chunk(packs, row, own_start);
    real sums[2] = {0, 0};

#if FORWARD
    real centre = 0;
    if (CENTRED) {
      FOR_EACH_PACK { UNROLL for (int j = 0; j < WIDTH; ++j) centre += UNPACK(X, packs[i].x, j); }
      centre = sum_in_team(team, centre, scratch) * per_feature;
    }
    // The first sum finds what rounding the centre lost.
    FOR_EACH_PACK {
      UNROLL
      for (int j = 0; j < WIDTH; ++j) {
        const real deviation = UNPACK(X, packs[i].x, j) - centre;
        if (CENTRED) sums[0] += deviation;
        sums[1] += deviation * deviation;
      }
    }
    sum_pair_in_team(team, sums, scratch);
    const real shift = CENTRED ? sums[0] * per_feature : 0;
    const real variance = sums[1] * per_feature - shift * shift;
    row.mean = centre + shift;
    row.inverse_std = 1 / sqrt((variance < 0 ? 0 : variance) + epsilon);
    if (exists && team.member == 0) {
      write_vector(mean, statistics.mean, row.start.of[mean_view], row.mean, 0, 0);
      write_vector(spread, statistics.spread, row.start.of[spread_view], row.inverse_std, 0, 0);
    }
#else
    row.mean = CENTRED ? read_vector(mean, statistics.mean, row.start.of[mean_view], 0) : 0;
    row.inverse_std = read_vector(spread, statistics.spread, row.start.of[spread_view], 0);
    if (SUMS) prefetch_row(row, all_rows, index - shares * TEAMS, own_start);
    FOR_EACH_PACK {
      const Elements e = elements_of(packs + i, row, feature);
      UNROLL
      for (int j = 0; j < WIDTH; ++j) {
        if (SUMS && exists) {
          parameter_sums[2 * (i * WIDTH + j)] += e.outcome[j];
          parameter_sums[2 * (i * WIDTH + j) + 1] += e.outcome[j] * e.standard[j];
        }
        if (CENTRED) sums[0] += e.outcome[j] * e.scale[j];
        sums[1] += e.outcome[j] * e.scale[j] * e.standard[j];
      }
    }
    if (HAS_RESULT) sum_pair_in_team(team, sums, scratch);
#endif

    if (APPLIES && exists) {
      FOR_EACH_PACK {
        const Elements e = elements_of(packs + i, row, feature);
        real results[WIDTH];
        UNROLL
        for (int j = 0; j < WIDTH; ++j) {
          const real means = sums[0] * per_feature + e.standard[j] * (sums[1] * per_feature);
          results[j] =
              FORWARD ? e.outcome[j] : row.inverse_std * (e.outcome[j] * e.scale[j] - means);
        }
        store_packs(tensors, offsets_in(row, feature), results, e.outcome, 0, WIDTH);
      }
    }
  }
  if (SUMS)
    leave_pairs(pairs + share * 2 * features, parameter_sums, slice_start, features, scratch);
}
