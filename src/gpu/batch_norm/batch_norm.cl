// Batch normalisation in three steps: measure the values, finish each channel, and apply the
// result. A launch takes any run of them, and the workspace carries the rest. A team of work-items
// takes a share of one channel, or of a pack of neighbouring channels, in bursts that keep many
// loads in flight. Memory bandwidth is the limit. The last step walks backwards, to meet what is
// still cached.
//
// T                            element type
// FORWARD, TRAINING            the pass
// MEASURES, FINISHES, APPLIES  the steps
// GATHERS                      the step that finishes starts from the sums in the workspace
#include "gpu/batch_norm/channel.cl"
#include "gpu/batch_norm/walk.cl"
#include "gpu/lib/team.cl"

// CHANNELS members of a team each hold sums of the same CHANNELS channels. Afterwards each of them
// holds one channel's, joined. The whole group calls it.
FUNCTION Sums one_channel_each(const Sums* sums, int group_channels, LOCAL real* scratch) {
  if (CHANNELS == 1) return sums[0];
  const int column = local_id() & (group_channels - 1);
  const int first = (local_id() - column) * CHANNELS + column;
  Sums parts[CHANNELS];
#define TRANSPOSE(field)                                                                          \
  UNROLL for (int c = 0; c < CHANNELS; ++c) scratch[local_id() * CHANNELS + c] = sums[c].field;   \
  group_barrier();                                                                                \
  UNROLL for (int c = 0; c < CHANNELS; ++c) parts[c].field = scratch[first + c * group_channels]; \
  group_barrier()
  TRANSPOSE(first);
  TRANSPOSE(second);
#if FORWARD
  TRANSPOSE(centre);
  TRANSPOSE(count);
#endif
  UNROLL
  for (int c = 1; c < CHANNELS; ++c) parts[0] = joined(parts[0], parts[c]);
  return parts[0];
}

#define VECTOR_PARAMETER(name) IN_PLACE(T, name)
#define AS_IS(name) name

// The workspace holds a Line for each channel, then the Sums of each share of each channel.
KERNEL void batch_norm(OUTPUT(T, result), AWAITED(T, x), AWAITED(T, dy),
                       EACH_VECTOR(VECTOR_PARAMETER), IN_PLACE(real, workspace), Loops packs,
                       Offsets channel_strides, Vectors vectors, real alpha, real beta,
                       real epsilon, real momentum, real retention, real unbiasing, real per_value,
                       index_t channels, index_t row_length, int team_log2, DIVISOR(sets),
                       int shares) {
  LOCATE(result);
  LOCATE(x);
  LOCATE(dy);
  EACH_VECTOR(LOCATE);
  LOCATE(workspace);
  SHARED Sums scratch[GROUP_SIZE * CEIL_DIV(CHANNELS, 4)];
  GLOBAL Line* const all_lines = (GLOBAL Line*)workspace;
  GLOBAL Sums* const all_sums = (GLOBAL Sums*)workspace + channels;

  // A group takes one share of a set of channels.
  const int share = (int)DIVIDE(group_id(), sets);
  const int group_channels = (GROUP_SIZE >> team_log2) * CHANNELS;
  const index_t set_start = (group_id() - share * sets) * group_channels;
  const Team team = join_team(team_log2, !INTERLEAVED);
  const index_t first_channel = set_start + team.in_group * CHANNELS;
  Walk walk;
  walk.packs = packs;
  walk.packs.inner_loops = DEPTH;
  walk.spacing = team.size;
  walk.first = (index_t)share * team.size * BURST + team.member;
  walk.period = (index_t)shares * team.size * BURST;
  walk.end = first_channel < channels ? packs.count : 0;
  walk.row_length = row_length;
  walk.lead = RAGGED ? (int)(first_channel * row_length % WIDTH) : 0;
  UNROLL
  for (int view = 0; view < LOOP_VIEWS; ++view) {
    walk.channel.of[view] = MIN(first_channel, channels - 1) * channel_strides.of[view] - walk.lead;
  }
  // Between the passes over the values, each channel has a team of its own.
  const Team owners =
      join_team(team_log2 - (CHANNELS > 1) - (CHANNELS > 2) - (CHANNELS > 4), !INTERLEAVED);
  const index_t channel = set_start + owners.in_group;
  const bool leads = owners.member == 0 && channel < channels;
  await_earlier_kernels();

#if FINISHES
  Parameters parameters;
  if (leads) parameters = read_parameters(EACH_VECTOR(AS_IS), vectors, channel, share == 0, beta);
#endif
  Sums total[1] = {no_sums()};
#if MEASURES
  Sums sums[CHANNELS];
  UNROLL
  for (int c = 0; c < CHANNELS; ++c) {
    sums[c] = no_sums();
    const index_t own = MIN(first_channel + c, channels - 1);
    if (!FORWARD) sums[c].centre = TRAINING ? READ(saved_mean, own, 0) : READ(running_mean, own, 0);
  }
  measure(sums, x, dy, walk);
  total[0] = one_channel_each(sums, group_channels, (LOCAL real*)scratch);
#elif GATHERS
  _Pragma("unroll 4") for (int i = owners.member; i < shares && channel < channels;
                           i += owners.size) {
    total[0] = joined(total[0], all_sums[i * channels + channel]);
  }
#endif
#if MEASURES || GATHERS
  COMBINE_IN_TEAM(joined, owners, total, 1, scratch);
#endif

#if FINISHES
  LOCAL Line* const group_lines = (LOCAL Line*)scratch;
  if (leads) {
    const Line line =
        finish_channel(EACH_VECTOR(AS_IS), vectors, channel, share == 0, parameters, total[0],
                       alpha, beta, epsilon, momentum, retention, unbiasing, per_value);
    if (APPLIES) group_lines[owners.in_group] = line;
    if (!APPLIES && !MEASURES) all_lines[channel] = line;
  }
  group_barrier();
#elif MEASURES
  if (leads) all_sums[share * channels + channel] = total[0];
#endif

#if APPLIES
  if (first_channel >= channels) return;
  Line lines[CHANNELS];
  UNROLL
  for (int c = 0; c < CHANNELS; ++c) {
#if FINISHES
    lines[c] = group_lines[team.in_group * CHANNELS + c];
#else
    lines[c] = all_lines[first_channel + c];
#endif
  }
  apply(result, x, dy, lines, walk, alpha, beta);
#endif
}
