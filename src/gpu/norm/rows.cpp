// The launches of layer and RMS norm, by rows.cl or planes.cl. The workspace holds each share's
// pairs of sums, from which dbias and dscale are made.
#include <numeric>

#include "gpu/lib/rates.hpp"
#include "gpu/norm/tensors.hpp"

namespace lamina::gpu::norm {
namespace {

// What a work-item holds of a row. Backward also keeps two sums for each element, and an element
// that is loaded alone takes a register and an address to itself.
constexpr int64_t forward_elements = 32, backward_elements = 24, lone_elements = 12;
// Across several rows it holds more, as they share their features' sums.
constexpr int64_t elements_across = 48, bytes_across = 192;
constexpr int64_t fewest_members = 4;  // that are neighbours, so that they read whole sectors
constexpr int64_t fewest_teams = 16;   // that are neighbours, likewise
constexpr int64_t warp_size = 32;
constexpr int64_t sums_at_once = 16;  // as in the kernel

// An H100's figures.
constexpr double narrow_pack_slowness = 0.8;  // for each halving of packs that run across rows
constexpr double image_seconds = 3e-6;        // for planes.cl's work-group, beside its traffic

// How the work-items of rows.cl cover the rows; the kernel explains the words.
struct RowCut {
  bool neighbours;
  int width = 1;
  int group_size;
  int64_t team_size = 1;
  int64_t packs = 1;
  int64_t chunks = 1;
  int64_t summing_shares = 0;

  int64_t teams() const { return group_size / team_size; }
  int rows() const { return neighbours ? 1 : width; }
  int span() const { return width / rows(); }
};

bool sums_parameters(const Norm& p) { return p.dscale || p.dbias; }

// The work-items that a compute unit has registers for.
int resident_items(const Norm& p, const RowCut& cut) {
  return p.forward() && !cut.neighbours && cut.width == 1 ? 2 * held_items : held_items;
}

int64_t resident_groups(const Norm& p, const RowCut& cut, const Accelerator& device) {
  return int64_t{resident_items(p, cut)} * device.capabilities().compute_units / cut.group_size;
}

// The packs that a work-item can hold.
int64_t most_packs(const Norm& p, const RowCut& cut) {
  const bool gates = !p.forward() && p.activation;
  const int64_t across =
      std::min(elements_across, bytes_across / input_element_bytes(p) / (gates ? 2 : 1));
  const int64_t along = p.forward() ? forward_elements : backward_elements;
  const int64_t elements = cut.width == 1 ? lone_elements : cut.neighbours ? along : across;
  const int64_t fitting = elements * 4 / size_of(accumulator_of(p.x.dtype)) / cut.width;
  const bool sums_across = cut.rows() > 1 && !p.forward();
  return std::clamp<int64_t>(fitting, 1, sums_across ? lone_elements / 2 : lone_elements);
}

int pack_axis(const Norm& p, bool neighbours) { return p.channel_axis() - (neighbours ? 0 : 1); }

RowCut cut_rows(const Norm& p, const Accelerator& device) {
  RowCut cut{.neighbours = p.interleaved(), .group_size = streaming_group_size(device)};
  // Small work-groups leave less of the device idle at the end, but would each have sums to leave.
  if (p.forward() && cut.neighbours) cut.group_size = std::min(cut.group_size, 128);
  cut.width = pack_along(p, pack_axis(p, cut.neighbours));
  const int64_t real_bytes = size_of(accumulator_of(p.x.dtype));
  const int64_t packs = p.channels() / cut.span();
  const int64_t most = most_packs(p, cut);
  // Fewer packs leave room for more work-groups, which pays while a team needs no more barriers.
  const bool sums_across = cut.rows() > 1 && !p.forward();
  const int64_t widest_team = sums_across ? 2 * warp_size : cut.span() > 1 ? warp_size : 1;
  const int64_t spread = std::min(ceil_div(packs, p.forward() ? 4 : 3), widest_team);
  const int64_t wanted = power_of_two_above(std::max(
      {ceil_div(packs, most), spread, cut.neighbours ? std::min(packs, fewest_members) : 1}));
  const int64_t teams = cut.neighbours ? 1 : fewest_teams / cut.width;
  if (p.x.dtype != DType::float64) {
    const int64_t wanted_teams = teams * (sums_across ? 4 : cut.rows() > 1 ? 2 : 1);
    cut.group_size = static_cast<int>(
        std::clamp<int64_t>(wanted * wanted_teams, cut.group_size, resident_items(p, cut)));
  }
  const int64_t reals =
      std::max(p.forward() ? 2 : sums_at_once, cut.rows() > 1 ? 4 * int64_t{cut.rows()} + 1 : 0);
  cut.group_size = fitting_group_size(device, cut.group_size, reals * real_bytes);
  cut.team_size = std::min(wanted, cut.group_size / teams);
  cut.chunks = ceil_div(packs, cut.team_size * most);
  cut.packs = ceil_div(packs, cut.team_size * cut.chunks);
  if (!sums_parameters(p)) return cut;

  // One wave of work-groups, with an equal number of rounds each.
  const int64_t rounds = ceil_div(p.values(), cut.teams() * cut.rows());
  const int64_t resident = resident_groups(p, cut, device);
  cut.summing_shares =
      ceil_div(rounds, ceil_div(rounds, std::max<int64_t>(1, resident / cut.chunks)));
  return cut;
}

Layout pairs_of(const Norm& p, int64_t shares) {
  return Layout::packed(accumulator_of(p.x.dtype), {2, shares, p.channels()}, {1, 2, 0});
}

Executor with_pair_sums(const Executor& launch, const Norm& p, int64_t shares,
                        Accelerator& device) {
  return in_turn(launch,
                 [sum = prepare_pair_sums(p, pairs_of(p, shares), device)](
                     Stream& stream, const Call& call) { sum(stream, call, call.workspace); });
}

// Defines what features.cl needs, adds the arguments that both kernels have, and returns the
// Statistics. A pack has `span` features.
IndexFields define_features(StreamingKernel& kernel, const Norm& p, int span, bool sums) {
  const auto step_of = [](const Operand& vector) { return vector ? vector.strides[0] : 0; };
  for (const auto& [name, vector] : {std::pair{"SCALE", p.scale}, {"BIAS", p.bias}}) {
    define_tensor(kernel.program, name, vector,
                  step_of(vector) == 1 && lie_in_packs({vector}, 0, span));
  }
  kernel.program.define("CENTRED", p.centred()).define("SUMS", sums);
  kernel.arguments.real(p.epsilon).real(1 / static_cast<double>(p.channels())).index(p.channels());
  kernel.arguments.index(step_of(p.scale)).index(step_of(p.bias));
  IndexFields statistics(kernel.wide);
  for (const Operand& statistic : {p.saved_mean, p.saved_inverse_std})
    add_vector(statistics, statistic, p.channel_axis() - 1);
  return statistics;
}

Executor prepare_launch(const Norm& p, const RowCut& cut, bool sums, Accelerator& device) {
  StreamingKernel kernel(device, "gpu/norm/rows.cl", "rows", p.x.dtype,
                         needs_wide_indices(p, pairs_of(p, cut.summing_shares).bytes()),
                         cut.group_size);
  const int row_axis = p.channel_axis() - 1;
  const IndexFields steps = define_tensors(kernel, p, pack_axis(p, cut.neighbours), cut.width);
  const IndexFields statistics = define_features(kernel, p, cut.span(), sums);
  Views rows = views_of(p);
  for (const Operand& statistic : {p.saved_mean, p.saved_inverse_std})
    rows.push_back(statistic ? statistic : p.x);
  IndexFields feature_steps(kernel.wide);
  for (Layout& view : rows) {
    feature_steps.add({view.strides[p.channel_axis()]});
    view = {view.dtype,
            {view.shape.begin(), view.shape.end() - 1},
            {view.strides.begin(), view.strides.end() - 1}};
  }
  kernel.program.define("TEAM_LOG2", log2_of(cut.team_size))
      .define("PACKS", cut.packs)
      .define("NEIGHBOURS", cut.neighbours)
      .define("CHUNKED", cut.chunks > 1 && !sums)
      .define("STARTS_EARLY", device.capabilities().can_start_early())
      .define("DEPTH", rows[0].rank() - 1);
  leave_room_for(kernel, p, resident_items(p, cut));
  const int64_t slices = sums ? cut.chunks : 1;
  // More rows than a grid has work-groups take several rounds.
  const int64_t shares =
      sums ? cut.summing_shares
           : std::min<int64_t>(ceil_div(p.values(), cut.teams() * cut.rows()), 1 << 20);
  kernel.arguments.divisor(slices).index(shares).integer(2 * resident_groups(p, cut, device));
  StreamingLaunch launch = kernel.compile(shares * slices * cut.group_size);
  launch.grid.starts_early = device.capabilities().can_start_early();
  return [=, loops = Loops(stepped(rows, row_axis, cut.rows()), kernel.wide)](Stream& stream,
                                                                              const Call& call) {
    launch(stream,
           {call[p.output], call[p.dresidual], call[p.x], call[p.dy], call[extra_of(p)], steps,
            call[p.scale], call[p.bias], call[p.saved_mean], call[p.saved_inverse_std],
            sums ? call.workspace : Address{}, loops, feature_steps, statistics},
           call.alpha, call.beta);
  };
}

Executor prepare(const Norm& p, const RowCut& cut, Accelerator& device) {
  if (!sums_parameters(p)) return prepare_launch(p, cut, false, device);
  if (cut.chunks == 1 || !p.applies())
    return with_pair_sums(prepare_launch(p, cut, true, device), p, cut.summing_shares, device);
  Norm only_parameters = p;
  only_parameters.output = only_parameters.dresidual = {};
  return in_turn(prepare_launch(p, cut, false, device), prepare(only_parameters, cut, device));
}

int64_t moved_bytes(const Norm& p, int64_t reads) {
  return p.x.count() * (reads * input_element_bytes(p) + output_element_bytes(p));
}

Candidate team_per_row(const Norm& p, Accelerator& device) {
  const RowCut cut = cut_rows(p, device);
  const int halvings = cut.neighbours ? 0 : log2_of(widest_pack(p) / cut.width);
  const auto bytes = moved_bytes(p, cut.chunks > 1 ? 3 : 1);
  return {"team_per_row",
          launch_seconds +
              memory_seconds(device.capabilities(), bytes) * (1 + narrow_pack_slowness * halvings),
          pairs_of(p, cut.summing_shares).bytes(),
          [=, &device] { return prepare(p, cut, device); }};
}

int64_t pixels_of(const Norm& p) { return p.x.shape[p.channel_axis() - 1]; }
int64_t images_of(const Norm& p) { return p.values() / pixels_of(p); }

Executor prepare_planes(const Norm& p, int group_size, int64_t active, Accelerator& device) {
  const bool sums = sums_parameters(p);
  StreamingKernel kernel(device, "gpu/norm/planes.cl", "planes", p.x.dtype,
                         needs_wide_indices(p, pairs_of(p, images_of(p)).bytes()), group_size);
  const IndexFields steps = define_tensors(kernel, p, p.channel_axis() - 1, widest_pack(p), true);
  const IndexFields statistics = define_features(kernel, p, 1, sums);
  kernel.program.define("PIXELS", pixels_of(p)).define("ACTIVE", active);
  IndexFields image_steps(kernel.wide);
  for (const Layout& view : views_of(p)) image_steps.add({view.strides[0]});
  image_steps.add({0, 0});
  StreamingLaunch launch = kernel.compile(images_of(p) * group_size);
  launch.grid.starts_early = device.capabilities().can_start_early();
  const Executor all = [=](Stream& stream, const Call& call) {
    launch(stream,
           {call[p.output], call[p.dresidual], call[p.x], call[p.dy], call[extra_of(p)], steps,
            call[p.scale], call[p.bias], call[p.saved_mean], call[p.saved_inverse_std],
            sums ? call.workspace : Address{}, image_steps, statistics},
           call.alpha, call.beta);
  };
  return sums ? with_pair_sums(all, p, images_of(p), device) : all;
}

std::optional<Candidate> group_per_image(const Norm& p, Accelerator& device) {
  const int width = widest_pack(p);
  const int64_t pixels = pixels_of(p), images = images_of(p);
  if (p.x.rank() > 3 || pixels % width == 0 || !rows_share_packs(p, width)) return std::nullopt;
  const int64_t real_bytes = size_of(accumulator_of(p.x.dtype));
  const int group_size = fitting_group_size(device, held_items, 16 * real_bytes);
  const int64_t whole_planes = pixels / std::gcd(pixels, width);  // in packs
  if (whole_planes > group_size) return std::nullopt;
  const int64_t waves = ceil_div(images, device.capabilities().compute_units);
  const double image_bytes = static_cast<double>(moved_bytes(p, 1)) / static_cast<double>(images);
  return Candidate{
      "group_per_image",
      launch_seconds +
          static_cast<double>(waves) * (image_seconds + image_bytes / memory_bytes_per_unit_second),
      sums_parameters(p) ? pairs_of(p, images).bytes() : 0, [=, &device] {
        return prepare_planes(p, group_size, group_size / whole_planes * whole_planes, device);
      }};
}

}  // namespace

Candidates row_candidates(const Norm& p, Accelerator& device) {
  Candidates all = {team_per_row(p, device)};
  if (const auto planes = group_per_image(p, device)) all.push_back(*planes);
  for (Candidate& one : all) one.seconds += sums_parameters(p) ? launch_seconds : 0;
  return all;
}

}  // namespace lamina::gpu::norm
