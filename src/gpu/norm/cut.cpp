#include "gpu/norm/cut.hpp"

#include <cmath>
#include <numeric>

#include "gpu/lib/rates.hpp"

namespace lamina::gpu::norm {
namespace {

constexpr int64_t sector_bytes = 32;
constexpr int64_t burst_bytes = 128;  // what a work-item has in flight
constexpr int64_t longest_burst = 16;
constexpr int64_t most_gathered = 12;  // parts that one work-item joins
constexpr int64_t fewest_walkers = 4;  // along a row, so that they read whole sectors
constexpr int64_t fewest_waves_of_runs =
    8;  // of bursts; a smaller tensor gains from starting fewer groups
constexpr int usual_group_size = 256;

// An H100's figures.
constexpr double burst_seconds = 1.5e-6;  // from asking for a burst to having used it
constexpr double finish_seconds = 2e-6;
constexpr double unit_bytes_per_second = 32e9;  // the most that one compute unit moves
constexpr double sector_slowness = 1.5;         // of accesses that are one sector long
constexpr double ragged_slowness = 2;

int64_t resident_groups(const Accelerator& device, int group_size) {
  return std::max<int64_t>(1,
                           int64_t{held_items} * device.capabilities().compute_units / group_size);
}

int64_t bursts_of(const Norm& p, const Cut& cut) {
  return ceil_div(packs_of(p, cut)[0].count(), cut.shares * cut.walkers * cut.burst);
}

// The packs, the longest burst, and the largest work-group up to `wanted` whose parts fit.
Cut packs_for(const Norm& p, const Accelerator& device, int wanted) {
  Cut cut{.interleaved = p.mask || p.interleaved(), .group_size = wanted};
  cut.width = p.mask ? 8 : pack_along(p, pack_axis(p, cut));
  while (is_spread(p) && std::lcm(p.members, cut.width) > usual_group_size) cut.width /= 2;
  cut.ragged =
      !cut.interleaved && cut.width * size_of(p.x.dtype) < 8 && rows_share_packs(p, widest_pack(p));
  if (cut.ragged) cut.width = widest_pack(p);
  cut.burst = static_cast<int>(
      std::min(ceil_div(burst_bytes, cut.width * input_element_bytes(p)), longest_burst));

  const int64_t reals = std::max<int64_t>(cut.set_size() * part_reals(p), 5);
  cut.group_size = fitting_group_size(device, wanted, reals * size_of(accumulator_of(p.x.dtype)));
  return cut;
}

// The number of columns near `wanted` that leaves the fewest work-items idle. Where it can be,
// a set is whole groups, and then whole sectors.
int columns_near(const Norm& p, const Cut& cut, int64_t wanted) {
  const int64_t packs = p.channels() / cut.width;
  const int64_t most = cut.group_size / cut.width;
  const int64_t sector = ceil_div(sector_bytes, cut.width * size_of(p.x.dtype));
  const int64_t group = std::lcm(p.members, cut.width) / cut.width;
  int64_t step = std::lcm(sector, group);
  if (step > most) step = group <= most ? group : std::min(sector, most);
  wanted = std::min(wanted, most);

  const auto merit = [&](int64_t columns) {
    const int64_t walking = cut.group_size - cut.group_size % columns;
    const double busy = static_cast<double>(packs * walking) /
                        static_cast<double>(round_up(packs, columns) * cut.group_size);
    return busy -
           0.1 * std::abs(std::log2(static_cast<double>(columns) / static_cast<double>(wanted)));
  };
  int64_t best = packs <= most ? packs : step;
  for (int64_t columns = step; columns <= std::min(packs, most); columns += step) {
    if (merit(columns) > merit(best)) best = columns;
  }
  return static_cast<int>(best);
}

// With one share. If the channels are interleaved, a work-group's accesses are about row_bytes
// long.
Cut whole_units(const Norm& p, Cut cut, int64_t row_bytes, bool whole_groups) {
  const int64_t packs = packs_of(p, cut)[0].count();
  const int64_t useful = ceil_div(packs, cut.burst);
  if (cut.interleaved) {
    // More columns make up for having few values.
    const int64_t wanted = ceil_div(row_bytes, cut.width * size_of(p.x.dtype));
    cut.columns =
        columns_near(p, cut, p.samples > 1 ? std::max(wanted, cut.group_size / useful) : wanted);
    cut.walkers = static_cast<int>(std::min<int64_t>(cut.group_size / cut.columns, packs));
  } else {
    const int64_t members = whole_groups && p.members <= cut.group_size ? p.members : 1;
    cut.walkers = static_cast<int>(
        std::min(power_of_two_above(std::max(useful, std::min(packs, fewest_walkers))),
                 cut.group_size / power_of_two_above(members)));
    cut.columns = static_cast<int>(cut.group_size / cut.walkers / members * members);
  }
  cut.burst = static_cast<int>(
      std::min<int64_t>(cut.burst, power_of_two_above(ceil_div(packs, cut.walkers))));
  return cut;
}

}  // namespace

int Cut::owners() const {
  return interleaved ? group_size / static_cast<int>(power_of_two_above(set_size())) : walkers;
}

std::optional<Norm> spread_rows(const Norm& p) {
  const int axis = p.channel_axis();
  const int64_t row = p.x.shape[axis - 1];
  if (p.kind != LAMINA_BATCH_NORM || p.mask || axis < 2 || row > usual_group_size / 4 ||
      row % 4 == 0 || row * p.channels() > ops::max_extent) {
    return std::nullopt;
  }
  Norm spread = p;
  spread.members = row;
  for (Operand* tensor : {&spread.x, &spread.dy, &spread.output, &spread.residual,
                          &spread.saved_output, &spread.dresidual}) {
    if (!*tensor) continue;
    if (tensor->strides[axis - 1] != 1 || tensor->strides[axis] != row) return std::nullopt;
    tensor->shape = {tensor->shape.begin(), tensor->shape.end() - 1};
    tensor->strides = {tensor->strides.begin(), tensor->strides.end() - 1};
    tensor->shape[axis - 1] *= p.channels();
  }
  return spread;
}

Cut shared_units(const Norm& p, const Accelerator& device) {
  // Narrower sets have fewer shares each, which spares a small tensor the launch that joins them.
  const bool is_small = p.measures() && p.x.bytes() <= device.capabilities().cache_bytes / 3;
  Cut cut = whole_units(p, packs_for(p, device, usual_group_size),
                        (is_small ? 4 : 16) * sector_bytes, false);
  const int64_t sets = sets_of(p, cut);
  // Where nothing is summed, shorter bursts spread a small tensor over the device.
  while (!p.measures() && cut.burst > 2 &&
         sets * bursts_of(p, cut) < device.capabilities().compute_units)
    cut.burst = (cut.burst + 1) / 2;
  // More waves even out the work, but each work-group needs some bursts to pay for its start.
  const int64_t bursts = bursts_of(p, cut), resident = resident_groups(device, cut.group_size);
  const int64_t waves =
      cut.interleaved && p.measures() ? 1 : std::clamp<int64_t>(sets * bursts / resident / 3, 1, 4);
  cut.shares = ceil_div(bursts, ceil_div(bursts, std::max<int64_t>(1, waves * resident / sets)));
  return cut;
}

Cut in_runs(const Norm& p, const Cut& cut, const Accelerator& device) {
  Cut runs = cut;
  runs.shares = 1;
  const int64_t bursts = bursts_of(p, runs);
  if (sets_of(p, cut) * bursts <= fewest_waves_of_runs * resident_groups(device, cut.group_size))
    return cut;
  runs.run = p.forward() ? 2 : 3;
  runs.shares = ceil_div(bursts, runs.run);
  return runs;
}

// Narrow sets and large work-groups make up for having only one share.
Cut fused_units(const Norm& p, const Accelerator& device) {
  const int64_t compute_units = device.capabilities().compute_units;
  int group_size = usual_group_size;
  int64_t row_bytes = 16 * sector_bytes;
  const auto cut = [&] {
    return whole_units(p, packs_for(p, device, group_size), row_bytes, true);
  };
  while (row_bytes > sector_bytes && sets_of(p, cut()) < compute_units * 3 / 4) row_bytes /= 2;
  const Cut usual = cut();
  if (bursts_of(p, usual) < 4 || p.x.dtype == DType::float64) return usual;
  group_size *= 2;
  const bool fills_waves =
      sets_of(p, cut()) <= compute_units || sets_of(p, cut()) > compute_units * 7 / 4;
  return fills_waves ? cut() : usual;
}

bool takes_one_launch(const Norm& p, const Cut& cut) {
  return cut.shares == 1 && holds_groups(p, cut);
}

bool has_long_groups(const Norm& p, const Cut& cut) {
  return !is_spread(p) &&
         p.members > std::max<int64_t>(cut.set_size(), most_gathered * cut.owners());
}

bool gathers_in_each_group(const Norm& p, const Cut& cut) {
  const int64_t parts = cut.shares * (holds_groups(p, cut) ? 1 : p.members);
  return cut.shares == 1 || parts <= most_gathered * cut.owners();
}

double seconds_for(const Norm& p, const Cut& cut, const Accelerator& device) {
  const Capabilities& limits = device.capabilities();
  const int passes = (p.measures() ? 1 : 0) + (p.applies() ? 1 : 0);
  const int64_t groups = sets_of(p, cut) * cut.shares;
  const int64_t waves = ceil_div(groups, resident_groups(device, cut.group_size));
  const auto read = static_cast<double>(p.x.count() * input_element_bytes(p));
  const auto written = static_cast<double>(p.x.count() * output_element_bytes(p));
  const bool one_launch = takes_one_launch(p, cut);
  const bool in_sectors = cut.interleaved && cut.set_size() * size_of(p.x.dtype) <= sector_bytes &&
                          cut.set_size() < p.channels();
  const double slowness = in_sectors ? sector_slowness : cut.ragged ? ragged_slowness : 1;

  // Half the cache holds what the resident work-groups last read.
  const double in_flight = read / static_cast<double>(one_launch ? waves : 1);
  const double missed =
      passes < 2 ? 0 : 1 - std::min(1.0, static_cast<double>(limits.cache_bytes) / 2 / in_flight);
  const double in_memory =
      streaming_seconds(device, static_cast<int64_t>(slowness * ((1 + missed) * read + written)));
  const double busiest_share =
      static_cast<double>(ceil_div(groups, limits.compute_units)) / static_cast<double>(groups);
  const double in_busiest_unit =
      launch_seconds + busiest_share * (passes * read + written) / unit_bytes_per_second;
  const double one_group =
      finish_seconds + static_cast<double>(bursts_of(p, cut) * passes) * burst_seconds * slowness;
  const double waiting = launch_seconds + static_cast<double>(waves) * one_group;
  const int more_launches = one_launch || !p.measures() ? 0 : gathers_in_each_group(p, cut) ? 1 : 2;
  return std::max({in_memory, in_busiest_unit, waiting}) + more_launches * launch_seconds;
}

int64_t sets_of(const Norm& p, const Cut& cut) { return ceil_div(p.units(), cut.set_size()); }

int pack_axis(const Norm& p, const Cut& cut) {
  return p.channel_axis() - (cut.interleaved ? 0 : 1);
}

Views packs_of(const Norm& p, const Cut& cut) {
  const int first = p.first_value_axis();
  Dims shape(p.x.shape.begin() + first, p.x.shape.end() - 1);
  const int row_axis = shape.size() - 1;
  if (cut.ragged) shape[row_axis] += cut.width - std::gcd(shape[row_axis], cut.width);
  Views views = views_of(p);
  views.push_back(p.mask ? p.mask : p.x);
  for (Layout& view : views) {
    view = {view.dtype, shape, {view.strides.begin() + first, view.strides.end() - 1}};
  }
  views.push_back(coordinate(shape, row_axis));
  return cut.interleaved ? views : stepped(views, row_axis, cut.width);
}

}  // namespace lamina::gpu::norm
