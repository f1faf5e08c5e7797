// Batch, instance and group norm in three steps: measure each unit's values, finish the unit, and
// apply the result. A launch takes any run of them, and the workspace carries the rest.
//
// A work-group takes one share of the values of a set of units. Its work-items stand in columns,
// each for one unit or a pack of neighbouring ones, and load bursts that keep many bytes in flight.
// Memory bandwidth is the limit. The last step goes backwards, within a share and from share to
// share, to meet what is still cached. It starts from a burst that is loaded before the units are
// finished.
//
// Share i starts at pack i * share_step, ends within share_span, and has a burst in every period.
//
// TRAINING                     the statistics are those of x
// MEASURES, FINISHES, APPLIES  the steps
// GATHERS                      finishing starts from `parts`, the sums of each share of each unit
// GIVEN                        or from `totals`, the caller's moments or sums
// ONE_PART                     a unit reads only one of either
// HOLDS_GROUPS                 the set is whole groups, and joins its units' sums into theirs;
//                              otherwise each unit gathers its whole group's
// LONG_GROUPS                  a group is longer than the set, which so meets at most two. The
//                              whole work-group gathers each, in place of every unit
// LEAVES_PARTS                 writes `new_parts`: those that it measured, or a forward pass that
//                              finishes writes each unit's mean and variance as first and second
#include "gpu/norm/unit.cl"

#define VECTOR_PARAMETER(name) IN_PLACE(u16, name)
#define AS_IS(name) name

typedef struct {
  Offsets per_sample, per_channel;  // in the mask, per eight channels
  index_t totals_field, totals_sample, totals_channel;
} Strides;

// Rows of GROUP_SIZE + 1 keep the banks apart.
#define PART_REALS ((int)(sizeof(Part) / sizeof(real)))
#define SCRATCH_REALS MAX(PART_REALS*(GROUP_SIZE + 1) * (MEASURES ? CHANNELS : 0), 5 * GROUP_SIZE)

// From the set's leaders to the work-items that walk their units. The whole group calls it.
FUNCTION void share_lines(Line* lines, Line line, bool leads, int place, int column,
                          LOCAL real* scratch) {
  LOCAL Line* const shared_lines = (LOCAL Line*)scratch;
  if (leads) shared_lines[place] = line;
  group_barrier();
  UNROLL
  for (int c = 0; c < CHANNELS; ++c) lines[c] = shared_lines[column * CHANNELS + c];
  group_barrier();
}

typedef struct {
  GLOBAL const real* totals;
  GLOBAL const Part* parts;
  Strides strides;
  index_t units;
} Sources;

#define GATHERS_GROUP (MIXES_SCALES && !HOLDS_GROUPS)

// Part i of those that a unit gathers, counting its group's channels and then the shares.
FUNCTION Part gathered_part(index_t i, Unit unit, Sources from, DIVISOR(members)) {
  const index_t share = GATHERS_GROUP ? DIVIDE(i, members) : i;
  const index_t apart = GATHERS_GROUP ? i - share * members - unit.member : 0;
#if GIVEN
  const index_t at = unit.sample * from.strides.totals_sample +
                     (CALLERS_CHANNEL(unit) + apart) * from.strides.totals_channel;
  const Part part = given_part(from.totals[at], from.totals[at + from.strides.totals_field]);
#else
  const Part part = from.parts[share * from.units + unit.number + apart];
#endif
  return GATHERS_GROUP ? weighted(part, READ(unit, scale, unit.channel + apart, 1)) : part;
}

FUNCTION Unit numbered(Unit unit, index_t number, DIVISOR(channel_count), DIVISOR(members)) {
  unit.number = number;
  unit.sample = ONE_SAMPLE ? 0 : DIVIDE(number, channel_count);
  unit.channel = number - unit.sample * channel_count;
  unit.group = GROUPED ? DIVIDE(unit.channel, members) : unit.channel;
  unit.member = GROUPED ? unit.channel - unit.group * members : 0;
  return unit;
}

// The join of all that a unit gathers, for each member of the team. The whole work-group calls it.
FUNCTION Part gathered_by(Team team, index_t count, Unit unit, Sources from, DIVISOR(members),
                          LOCAL real* scratch) {
  Part total = no_part();
#define GATHERED(i) gathered_part(i, unit, from, PASS_DIVISOR(members))
  JOIN_PARTS(total, team, count, GATHERED);
  return team.size > 1 ? joined_in_team(team, total, scratch) : total;
}

// From each leader's part to its group's. A team joins each group. The whole work-group calls it.
FUNCTION Part joined_group(Part part, bool leads, int place, int set_size, DIVISOR(members),
                           int team_log2, LOCAL real* scratch) {
  LOCAL Part* const parts = (LOCAL Part*)scratch;
  if (leads) parts[place] = part;
  group_barrier();
  const Team team = join_team(team_log2, true);
  const index_t first = team.in_group * members;
  Part total = no_part();
  for (int i = team.member; i < members && first < set_size; i += team.size)
    total = joined(total, parts[first + i]);
  group_barrier();
  total = joined_in_team(team, total, scratch);
  if (team.member == 0) parts[team.in_group] = total;
  group_barrier();
  if (leads) total = parts[DIVIDE(place, members)];
  group_barrier();
  return total;
}

KERNEL void channels(TENSOR_PARAMETERS, IN_PLACE(u8, mask), EACH_VECTOR(VECTOR_PARAMETER),
                     AWAITED(real, totals), AWAITED(real, parts), OUTPUT(real, new_parts),
                     Loops packs, Strides strides, Vectors vectors, real alpha, real beta,
                     real activation_parameter, real epsilon, real per_value, real momentum,
                     real unbiased_momentum, real retention, index_t units, index_t row_length,
                     DIVISOR(channel_count), DIVISOR(members), DIVISOR(inner_count),
                     int sets_are_inner, DIVISOR(columns), int walkers, int owners_log2,
                     int joiners_log2, index_t gathered, index_t share_step, index_t share_span,
                     index_t period) {
  BEGIN_TENSORS;
  LOCATE(mask);
  EACH_VECTOR(LOCATE);
  LOCATE(totals);
  LOCATE(parts);
  LOCATE(new_parts);
  SHARED real scratch[SCRATCH_REALS];
  const index_t task = APPLIES ? group_count() - 1 - group_id() : group_id();
  const index_t outer = DIVIDE(task, inner_count), inner = task - outer * inner_count;
  const index_t share = sets_are_inner ? outer : inner;
  const index_t set_start = (sets_are_inner ? inner : outer) * columns * CHANNELS;
  const int set_size = (int)MIN(columns * CHANNELS, units - set_start);

  // Between the passes over the values, each unit has a team of owners, of whom one leads.
  const Team owners = join_team(owners_log2, !INTERLEAVED);
  const bool owns = owners.in_group < set_size;
  const bool leads = owns && owners.member == 0;
#define NUMBERED(unit, number) \
  numbered(unit, number, PASS_DIVISOR(channel_count), PASS_DIVISOR(members))
  Unit unit = {EACH_VECTOR(AS_IS), vectors, 0, 0, 0, 0, 0, false};
  unit = NUMBERED(unit, set_start + owners.in_group);
  unit.writes = share == 0 && unit.member == 0;
  const Factors factors = {epsilon, per_value, FORWARD ? momentum : alpha,
                           FORWARD ? unbiased_momentum : alpha, FORWARD ? retention : beta};

  // In the passes, each column has `walkers` work-items. Along rows they are the owners.
  const int walker = INTERLEAVED ? (int)DIVIDE(local_id(), columns) : owners.member;
  const int column =
      INTERLEAVED ? local_id() - walker * (int)columns : MIN(owners.in_group, (int)columns - 1);
  const index_t first_unit = MIN(set_start + column * CHANNELS, units - 1);
  const index_t sample = ONE_SAMPLE ? 0 : DIVIDE(first_unit, channel_count);
  const index_t channel = first_unit - sample * channel_count;
  Walk walk;
  walk.tensors = tensors;
  walk.mask = mask;
  walk.packs = packs;
  walk.packs.inner_loops = DEPTH;
  walk.spacing = walkers;
  walk.first = share * share_step + walker;
  walk.period = period;
  walk.end = share * share_step + MIN(share_span, packs.count - share * share_step);
  walk.row_length = row_length;
  // The elements of a ragged row's first pack that belong to the channel before.
  const int lead = RAGGED ? (int)(channel * row_length % WIDTH) : 0;
  UNROLL
  for (int view = 0; view < LOOP_VIEWS; ++view) {
    walk.unit.of[view] = sample * strides.per_sample.of[view] - lead +
                         (view == mask_view ? channel / 8 : channel) * strides.per_channel.of[view];
  }
  const bool walks = (MEASURES || APPLIES) && walk.first < walk.end &&
                     (INTERLEAVED ? walker < walkers && column * CHANNELS < set_size : owns);

  // A launch that gathers follows one that has waited for x already.
  Burst burst;
  const index_t opening = MEASURES ? walk.first : last_burst(walk);
  if (walks && GATHERS) load_burst(&burst, walk, opening);
  if (walks && !GATHERS && STARTS_EARLY) prefetch_burst(walk, opening);
  await_earlier_kernels();

  // The few numbers that all else waits for go ahead of the burst.
  Parameters own = {0, 0, 0, 0, 0, 0};
  if (leads && (FINISHES || !FORWARD)) own = read_parameters(unit, factors);
  const Sources sources = {totals, (GLOBAL const Part*)parts, strides, units};
  Part total = no_part();
  if (ONE_PART && leads) total = gathered_part(0, unit, sources, PASS_DIVISOR(members));
  if (walks && !GATHERS) load_burst(&burst, walk, opening);
  Line lines[CHANNELS];

#if MEASURES
  if (!FORWARD) share_lines(lines, line_of(own, factors), leads, owners.in_group, column, scratch);
  Part measured[CHANNELS];
  UNROLL
  for (int c = 0; c < CHANNELS; ++c) measured[c] = no_part();
  if (walks) measure(measured, &burst, lines, walk);
#if INTERLEAVED
  UNROLL
  for (int c = 0; c < CHANNELS; ++c)
    ((LOCAL Part*)scratch)[c * (GROUP_SIZE + 1) + local_id()] = measured[c];
  group_barrier();
  const int own_column = owners.in_group % CHANNELS * (GROUP_SIZE + 1) + owners.in_group / CHANNELS;
  _Pragma("unroll 4") for (int i = owners.member; i < walkers && owns; i += owners.size) {
    total = joined(total, ((LOCAL Part*)scratch)[own_column + i * (int)columns]);
  }
  group_barrier();
#else
  total = measured[0];
#endif
  if (owners.size > 1) total = joined_in_team(owners, total, scratch);
#elif LONG_GROUPS
  const Team everyone = {GROUP_SIZE, 1, local_id(), 0};
  for (index_t number = set_start; number < set_start + set_size;) {
    const Unit met = NUMBERED(unit, number);
    const Part sum = gathered_by(everyone, gathered, met, sources, PASS_DIVISOR(members), scratch);
    if (unit.number >= number) total = sum;
    number += members - met.member;
  }
#elif (GATHERS || GIVEN) && !ONE_PART
  total = gathered_by(owners, owns ? gathered : 0, unit, sources, PASS_DIVISOR(members), scratch);
#endif

  if (LEAVES_PARTS && leads && (share == 0 || !FINISHES)) {
    Part left = total;
#if FORWARD && FINISHES
    left.first = mean_of(total);
    left.second = variance_of(total);
#endif
    ((GLOBAL Part*)new_parts)[share * units + unit.number] = left;
  }

  if (HOLDS_GROUPS) {
    total = joined_group(weighted(total, own.scale), leads, owners.in_group, set_size,
                         PASS_DIVISOR(members), joiners_log2, scratch);
  }

#if FINISHES
  Line line = {0, 0, 0, 0, 0};
  if (leads) line = finish_unit(unit, own, total, factors);
#endif
#if APPLIES
  share_lines(lines, line, leads, owners.in_group, column, scratch);
  if (walks) apply(&burst, lines, walk);
#endif
}
