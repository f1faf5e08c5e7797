// The launches of batch, instance and group norm. The workspace holds a Part for each share of each
// unit, then one for each unit where the shares are joined, and one for its mean and variance.
#include <utility>

#include "gpu/norm/cut.hpp"

namespace lamina::gpu::norm {
namespace {

constexpr int64_t unused = -1;
constexpr int64_t most_joiners = 32;  // of a group: more would need barriers

// One launch of channels.cl. Parts are at these offsets in the workspace.
struct Launch {
  bool measures = false;
  bool finishes = false;
  int64_t parts = unused;
  int64_t gathered_shares = 1;
  int64_t new_parts = unused;
};

// Of one share's parts.
int64_t parts_bytes(const Norm& p) {
  return round_up(p.units() * part_reals(p) * size_of(accumulator_of(p.x.dtype)), max_alignment);
}

bool finishes(const Norm& p) { return p.forward() || p.applies(); }

// Whether a launch of sum_pairs.cl completes the tensors of shape (c).
bool sums_pairs(const Norm& p) {
  const auto outputs = channel_outputs_of(p);
  const bool mixes_scales = p.members > 1 && !is_spread(p);
  return (outputs[0] || outputs[1]) && (p.samples > 1 || mixes_scales || !finishes(p));
}

int64_t workspace_bytes(const Norm& p, const Cut& cut) {
  if (!p.measures()) return 0;
  if (takes_one_launch(p, cut)) return sums_pairs(p) ? parts_bytes(p) : 0;
  return (cut.shares + 2) * parts_bytes(p);
}

IndexFields strides_of(const Norm& p, bool wide) {
  Views views = views_of(p);
  views.push_back(p.mask ? p.mask : p.x);
  IndexFields strides(wide);
  for (const Layout& view : views) strides.add({p.samples > 1 ? view.strides[0] : 0});
  strides.add({0});
  for (const Layout& view : views) strides.add({view.strides[p.channel_axis()]});
  const Dims totals = p.totals ? p.totals.strides : Dims{0, 0, 0};
  return strides.add({0, totals[0], totals[1], totals[2]});
}

Executor prepare_launch(const Norm& p, const Cut& cut, const Launch& steps, Accelerator& device) {
  StreamingKernel kernel(device, "gpu/norm/channels.cl", "channels", p.x.dtype,
                         needs_wide_indices(p, workspace_bytes(p, cut)), cut.group_size);
  const IndexFields element_steps =
      define_tensors(kernel, p, pack_axis(p, cut), cut.width, cut.ragged);
  const Views packs = packs_of(p, cut);
  const bool applies = steps.finishes && p.applies();
  const bool gathers = steps.parts != unused || p.totals;
  // The caller's totals of a spread problem are its groups' already.
  const bool joins_groups =
      p.members > 1 && steps.finishes && (steps.measures || gathers) && !(is_spread(p) && p.totals);
  const bool joins_in_set = joins_groups && holds_groups(p, cut);
  const int64_t gathered = steps.gathered_shares * (joins_groups && !joins_in_set ? p.members : 1);
  const int64_t joiners =
      std::min({power_of_two_above(p.members), most_joiners,
                cut.group_size / power_of_two_above(ceil_div(cut.set_size(), p.members))});
  kernel.program.define("TRAINING", p.training)
      .define("GROUPED", p.members > 1)
      .define("SPREAD", is_spread(p))
      .define("HOLDS_GROUPS", joins_in_set)
      .define("LONG_GROUPS", joins_groups && has_long_groups(p, cut))
      .define("ONE_PART", gathers && gathered == 1)
      .define("STARTS_EARLY", device.capabilities().can_start_early())
      .define("ONE_SAMPLE", p.samples == 1)
      .define("MEASURES", steps.measures)
      .define("GATHERS", steps.parts != unused)
      .define("GIVEN", static_cast<bool>(p.totals))
      .define("LEAVES_PARTS", steps.new_parts != unused)
      .define("FINISHES", steps.finishes)
      .define("APPLIES", applies)
      .define("HAS_MASK", static_cast<bool>(p.mask))
      .define("INTERLEAVED", cut.interleaved)
      .define("RAGGED", cut.ragged)
      .define("BURST", cut.burst)
      .define("DEPTH", packs[0].rank() - 1);
  leave_room_for(kernel, p, held_items);
  kernel.arguments.real(p.epsilon).real(1 / static_cast<double>(p.values() * p.members));
  kernel.arguments.real(p.momentum).real(p.momentum * p.unbiasing()).real(1 - p.momentum);
  kernel.arguments.index(p.units()).index(p.x.shape[p.channel_axis() - 1]).divisor(p.channels());
  // Neighbouring work-groups take what lies nearest in memory.
  const int64_t sets = sets_of(p, cut), shares = steps.measures || applies ? cut.shares : 1;
  const bool sets_are_inner = p.kind == LAMINA_BATCH_NORM || (cut.interleaved && p.samples == 1);
  kernel.arguments.divisor(p.members)
      .divisor(sets_are_inner ? sets : shares)
      .integer(sets_are_inner)
      .divisor(cut.columns);
  kernel.arguments.integer(cut.walkers).integer(log2_of(cut.owners()));
  kernel.arguments.integer(log2_of(joiners)).index(gathered);
  const int64_t burst_packs = int64_t{cut.walkers} * cut.burst;
  if (cut.run > 0) {
    kernel.arguments.index(cut.run * burst_packs).index(cut.run * burst_packs).index(burst_packs);
  } else {
    kernel.arguments.index(burst_packs).index(packs[0].count()).index(cut.shares * burst_packs);
  }
  StreamingLaunch launch = kernel.compile(sets * shares * cut.group_size);
  launch.grid.starts_early = device.capabilities().can_start_early();

  const auto outputs = channel_outputs_of(p);
  const std::array<Operand, 6> vectors = {p.scale,
                                          p.bias,
                                          p.training ? p.saved_mean : p.running_mean,
                                          p.training ? p.saved_inverse_std : p.running_variance,
                                          outputs[0],
                                          outputs[1]};
  IndexFields formats(kernel.wide);
  for (const Operand& vector : vectors) add_vector(formats, vector);
  return [=, loops = Loops(packs, kernel.wide), strides = strides_of(p, kernel.wide)](
             Stream& stream, const Call& call) {
    const auto parts_at = [&](int64_t offset) {
      return offset == unused ? Address{} : call.workspace + offset;
    };
    launch(stream,
           {call[p.output], call[p.dresidual], call[p.x], call[p.dy], call[extra_of(p)],
            element_steps, call[p.mask], call[vectors[0]], call[vectors[1]], call[vectors[2]],
            call[vectors[3]], call[vectors[4]], call[vectors[5]], call[p.totals],
            parts_at(steps.parts), parts_at(steps.new_parts), loops, strides, formats},
           call.alpha, call.beta);
  };
}

// Leaves the joined parts after those of the shares.
Executor prepare_join(const Norm& p, const Cut& cut, Accelerator& device) {
  StreamingKernel kernel(device, "gpu/norm/join_shares.cl", "join_shares", p.x.dtype,
                         needs_wide_indices(p, workspace_bytes(p, cut)));
  const int team_size = summing_team_size(cut.shares, kernel.group_size);
  kernel.program.define("FORWARD", p.forward());
  kernel.arguments.index(p.units()).integer(cut.shares).integer(log2_of(team_size));
  StreamingLaunch launch = kernel.compile(p.units() * team_size);
  start_early_and_apart(launch.grid, device);
  return [=, joint = cut.shares * parts_bytes(p)](Stream& stream, const Call& call) {
    launch(stream, {call.workspace + joint, call.workspace}, 1, 0);
  };
}

// On the caller's totals, or else on the first two reals of the parts at offset.
Executor prepare_sums(const Norm& p, int64_t offset, int64_t shares, Accelerator& device) {
  const Layout parts{accumulator_of(p.x.dtype),
                     {2, shares * p.samples, p.channels()},
                     {1, p.channels() * part_reals(p), part_reals(p)}};
  return [=, totals = p.totals, sum = prepare_pair_sums(p, p.totals ? p.totals : parts, device)](
             Stream& stream, const Call& call) {
    sum(stream, call, totals ? call[totals] : call.workspace + offset);
  };
}

Executor prepare(const Norm& p, const Cut& cut, Accelerator& device) {
  std::vector<Executor> launches;
  Launch last{.finishes = true};
  int64_t pairs = 0, shares = 1;
  if (p.measures() && finishes(p) && takes_one_launch(p, cut)) {
    last.measures = true;
    if (sums_pairs(p)) last.new_parts = 0;
  } else if (p.measures()) {
    launches.push_back(prepare_launch(p, cut, {.measures = true, .new_parts = 0}, device));
    shares = cut.shares;
    if (finishes(p) && !gathers_in_each_group(p, cut)) {
      launches.push_back(prepare_join(p, cut, device));
      pairs = std::exchange(shares, 1) * parts_bytes(p);
    }
    last.parts = pairs;
    last.gathered_shares = shares;
    if (p.forward() && sums_pairs(p)) {
      pairs = last.new_parts = (cut.shares + 1) * parts_bytes(p);
      shares = 1;
    }
  }
  if (finishes(p)) {
    // Short work-groups cannot pay for gathering many parts.
    const bool is_light = !last.measures && (last.gathered_shares == 1 || !cut.interleaved);
    launches.push_back(prepare_launch(p, is_light ? in_runs(p, cut, device) : cut, last, device));
  }
  if (sums_pairs(p)) launches.push_back(prepare_sums(p, pairs, shares, device));
  return [=](Stream& stream, const Call& call) {
    for (const Executor& launch : launches) launch(stream, call);
  };
}

Candidate candidate(const char* name, const Norm& p, const Cut& cut, Accelerator& device) {
  return {name, seconds_for(p, cut, device), workspace_bytes(p, cut),
          [=, &device] { return prepare(p, cut, device); }};
}

}  // namespace

Candidates channel_candidates(const Norm& p, Accelerator& device) {
  Candidates all = {candidate("shares", p, shared_units(p, device), device)};
  const Cut fused = fused_units(p, device);
  if (p.measures() && takes_one_launch(p, fused))
    all.push_back(candidate("fused", p, fused, device));
  const std::optional<Norm> spread = finishes(p) ? spread_rows(p) : std::nullopt;
  if (!spread) return all;
  const Cut cut = (p.measures() ? fused_units : shared_units)(*spread, device);
  if (cut.width > 1 && holds_groups(*spread, cut))
    all.push_back(candidate("spread", *spread, cut, device));
  return all;
}

}  // namespace lamina::gpu::norm
