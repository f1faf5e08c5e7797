#include "gpu/batch_norm/cut.hpp"

#include <numeric>

namespace lamina::gpu::batch_norm {
namespace {

constexpr int64_t sector_bytes = 32;
constexpr int64_t burst_bytes = 128;  // what a work-item has in flight
constexpr int64_t longest_burst = 16;
constexpr int64_t most_gathered = 12;  // sums that one work-item joins

// An H100's figures.
constexpr double burst_seconds = 1.5e-6;  // from asking for a burst to having used it
constexpr double finish_seconds = 2e-6;
constexpr double chained_launch_seconds = 3e-6;

// Registers leave room for half of the work-items that saturate the device with shorter bursts.
int64_t resident_groups(const Accelerator& device, int group_size) {
  return std::max<int64_t>(1, saturating_items(device) / 2 / group_size);
}

// Whether the rows of all channels, end to end, lie in packs.
bool rows_share_packs(const BatchNorm& p, int width) {
  const int channel_axis = p.channel_axis();
  const int64_t row = p.x.shape[channel_axis - 1];
  Views joined = views_of(p);
  for (Layout& view : joined) {
    if (view.strides[channel_axis] != row) return false;
    view.shape[channel_axis - 1] *= p.channels();
    view.shape[channel_axis] = 1;
    view.strides[channel_axis] = 0;
  }
  return row >= 4 * int64_t{width} && lie_in_packs(joined, channel_axis - 1, width);
}

int64_t bursts_of(const BatchNorm& p, const Cut& cut) {
  return ceil_div(packs_of(p, cut)[0].count(), cut.shares * cut.team_size * cut.burst);
}

// With one share. If the channels are interleaved, a group's accesses are up to row_bytes long.
Cut whole_channels(const BatchNorm& p, int group_size, int64_t row_bytes) {
  const int64_t element = size_of(p.x.dtype);
  const auto widest = static_cast<int>(max_alignment / element);
  Cut cut{
      .interleaved = p.interleaved(), .width = widest, .group_size = group_size, .team_size = 1};
  const int axis = p.channel_axis() - (cut.interleaved ? 0 : 1);
  while (cut.width > 1 && !lie_in_packs(views_of(p), axis, cut.width)) cut.width /= 2;
  cut.ragged = !cut.interleaved && cut.width * element < 8 && rows_share_packs(p, widest);
  if (cut.ragged) cut.width = widest;
  const int64_t pack_bytes = cut.width * element;
  cut.burst =
      static_cast<int>(std::min<int64_t>(burst_bytes / pack_bytes / (p.dy ? 2 : 1), longest_burst));

  int64_t teams = 1;
  if (cut.interleaved) {
    // Teams that no channel is left for would idle.
    const int64_t packs = p.channels() / cut.width;
    teams = std::min(
        {power_of_two_above(packs), row_bytes / pack_bytes, int64_t{group_size / cut.width}});
    while (teams * pack_bytes > 2 * sector_bytes && round_up(packs, teams) > packs + packs / 8)
      teams /= 2;
  }
  const int64_t useful =
      std::max<int64_t>(power_of_two_above(bursts_of(p, cut)), cut.interleaved ? cut.width : 1);
  cut.team_size = static_cast<int>(std::min(group_size / teams, useful));
  return cut;
}

Cut with_shares(const BatchNorm& p, Cut cut, const Accelerator& device) {
  const int64_t most =
      std::max<int64_t>(1, resident_groups(device, cut.group_size) / sets_of(p, cut));
  const int64_t bursts = bursts_of(p, cut);
  cut.shares = ceil_div(bursts, ceil_div(bursts, most));
  return cut;
}

}  // namespace

Cut shared_channels(const BatchNorm& p, const Accelerator& device) {
  return with_shares(p, whole_channels(p, streaming_group_size(device), 8 * sector_bytes), device);
}

// Narrow sets and large groups make up for having only one share.
Cut fused_channels(const BatchNorm& p, const Accelerator& device) {
  const Capabilities& limits = device.capabilities();
  int group_size = streaming_group_size(device);
  int64_t row_bytes = 8 * sector_bytes;
  const auto cut = [&] { return whole_channels(p, group_size, row_bytes); };
  while (row_bytes > sector_bytes && sets_of(p, cut()) < limits.compute_units * 3 / 4)
    row_bytes /= 2;
  const bool may_double =
      limits.max_group_size >= 2 * group_size && limits.local_memory_bytes >= 32 << 10;
  if (may_double && bursts_of(p, cut()) >= 4) group_size *= 2;
  return cut();
}

bool gathers_in_each_group(const Cut& cut) {
  return cut.shares * cut.group_channels() <= most_gathered * cut.group_size;
}

Cut cut_for_gathering(const Cut& cut) {
  const int64_t members = std::min<int64_t>(power_of_two_above(ceil_div(cut.shares, 4)), 64);
  return {
      .group_size = cut.group_size, .team_size = static_cast<int>(members), .shares = cut.shares};
}

double seconds_for(const BatchNorm& p, const Cut& cut, const Accelerator& device) {
  const int passes = (has_sums(p) ? 1 : 0) + (p.output ? 1 : 0);
  const int64_t groups = sets_of(p, cut) * cut.shares;
  const int64_t resident = resident_groups(device, cut.group_size);
  const int64_t input_bytes = p.x.bytes() * (p.dy ? 2 : 1);
  // Half the cache holds what the resident groups last read.
  const int64_t in_flight = cut.shares > 1 ? input_bytes : input_bytes / ceil_div(groups, resident);
  const double missed = 1 - std::min(1.0, static_cast<double>(device.capabilities().cache_bytes) /
                                              2 / static_cast<double>(in_flight));
  const auto reread =
      passes == 2 ? static_cast<int64_t>(missed * static_cast<double>(input_bytes)) : 0;
  const double moving =
      streaming_seconds(device, input_bytes + reread + (p.output ? p.x.bytes() : 0));

  const bool scattered =
      cut.interleaved && cut.group_channels() * size_of(p.x.dtype) <= sector_bytes;
  const double one_group = finish_seconds + static_cast<double>(bursts_of(p, cut) * passes) *
                                                burst_seconds * (scattered ? 1.6 : 1);
  const double waiting =
      streaming_seconds(device, 0) + static_cast<double>(ceil_div(groups, resident)) * one_group;
  const int more_launches = cut.shares == 1 || !has_sums(p) ? 0
                            : gathers_in_each_group(cut)    ? 1
                                                            : 2;
  return std::max(moving, waiting) + more_launches * chained_launch_seconds;
}

bool has_sums(const BatchNorm& p) { return p.dy ? p.sums_gradients() : p.training; }

int64_t sets_of(const BatchNorm& p, const Cut& cut) {
  return ceil_div(p.channels(), cut.group_channels());
}

Views views_of(const BatchNorm& p) { return {p.result(), p.x, p.dy ? p.dy : p.x}; }

Views packs_of(const BatchNorm& p, const Cut& cut) {
  const int row_axis = p.channel_axis() - 1;
  Dims shape(p.x.shape.begin(), p.x.shape.end() - 1);
  if (cut.ragged) shape[row_axis] += cut.width - std::gcd(shape[row_axis], cut.width);
  Views packs;
  for (const Layout& view : views_of(p)) {
    packs.push_back({view.dtype, shape, {view.strides.begin(), view.strides.end() - 1}});
  }
  packs.push_back(coordinate(shape, row_axis));
  return cut.interleaved ? packs : stepped(packs, row_axis, cut.width);
}

}  // namespace lamina::gpu::batch_norm
