#include "cpu/conv/filter_sums.hpp"

#include <limits>

namespace lamina::cpu {
namespace {

constexpr int64_t most_block_channels = 256;
constexpr int64_t channel_unit = 16;  // whole cache lines
// To clear a weight's sum, and later to fetch it from another core's cache.
constexpr double share_cycles = 2.5;
constexpr int64_t sums_per_task = 4096;

}  // namespace

// Small blocks read x and dy more often, and many shares copy the filter more often.
template <class T>
FilterSums<T>::FilterSums(Method& method, const Direction& direction, const BlockCosts& costs)
    : method_(method),
      direction_(direction),
      transfer_(method.isa()),
      panels_(direction, method.isa(), PanelOrder::like_filter),
      boxes_(costs.boxes) {
  double best = std::numeric_limits<double>::infinity();
  const int64_t widest = most_block_channels / std::min<int64_t>(direction.conv.groups, 4);
  const int64_t deepest =
      std::min(most_block_channels, round_up(direction.sources(), channel_unit));
  Tiling blocks({panels_.count(), direction.sources()});
  for (int64_t limit = channel_unit; limit <= deepest; limit += channel_unit) {
    const int64_t channels = blocks.cut(1, limit, channel_unit);
    if (limit > channel_unit && channels * panels_.width() > costs.most_pairs) break;
    const bool one_range = direction.conv.groups == 1 || channels == direction.sources();
    const int64_t columns = one_range ? std::min(costs.most_pairs / channels, widest) : 0;
    for (int64_t panels = std::clamp<int64_t>(columns / panels_.width(), 1, panels_.count());
         panels > 0; --panels) {
      panels = blocks.cut(0, panels);
      for (int64_t rounds = 1; rounds <= 4; ++rounds) {
        const int64_t splits =
            std::clamp<int64_t>(rounds * method.workers() / blocks.count(), 1, boxes_);
        if (const double time = time_of(costs, blocks, splits); time < best) {
          best = time;
          blocks_ = blocks;
          splits_ = splits;
        }
      }
    }
  }
  block_size_ = most_panels() * panels_.size(most_channels());
  sums_ = method.reserve_shared<T>(block_size_, tasks());
}

template <class T>
double FilterSums<T>::time_of(const BlockCosts& costs, const Tiling& blocks, int64_t splits) const {
  const ops::Conv& conv = direction_.conv;
  const double share = costs.pair_in_share + share_cycles * static_cast<double>(conv.taps());
  const auto task = [&](double panels, double channels, double boxes) {
    const double columns = panels * static_cast<double>(panels_.width());
    const double groups = std::max(
        1.0, panels * static_cast<double>(conv.groups) / static_cast<double>(panels_.count()));
    return channels * columns * (boxes * costs.pair_in_box + share) +
           boxes * (groups * channels * costs.x_channel_in_box + columns * costs.dy_channel_in_box);
  };
  const auto mean_part = [](int64_t whole, int64_t part) {
    return static_cast<double>(whole) / static_cast<double>(ceil_div(whole, part));
  };
  const int64_t panels = blocks.tile_size(0), channels = blocks.tile_size(1);
  const double largest = task(static_cast<double>(panels), static_cast<double>(channels),
                              static_cast<double>(ceil_div(boxes_, splits)));
  const double mean =
      task(mean_part(panels_.count(), panels), mean_part(direction_.sources(), channels),
           static_cast<double>(boxes_) / static_cast<double>(splits));
  const int64_t tasks = blocks.count() * splits;
  return method_.time_for(tasks, largest, mean * static_cast<double>(tasks));
}

template <class T>
Range FilterSums<T>::x_channels(const FilterBlock& block) const {
  return {panels_[block.panels.begin].group * direction_.sources() + block.channels.begin,
          panels_[block.panels.end - 1].group * direction_.sources() + block.channels.end};
}

template <class T>
int64_t FilterSums<T>::most_x_channels() const {
  if (most_channels() < direction_.sources()) return most_channels();
  return direction_.most_source_channels(panels_.most_channels(most_panels()));
}

template <class T>
FilterBlock FilterSums<T>::block_of(int64_t task) const {
  const Tile tile = blocks_[task % blocks_.count()];
  return {tile.ranges[0], tile.ranges[1]};
}

template <class T>
void FilterSums<T>::finish(const Call& call) const {
  const int64_t pieces = splits_ > 1 ? ceil_div(block_size_, sums_per_task) : 0;
  method_.for_each_task(blocks_.count() * pieces, [&](int64_t task, int) {
    const int64_t index = task / pieces, first = task % pieces * sums_per_task;
    const FilterBlock block = block_of(index);
    const int64_t size = block.panels.size() * panels_.size(block.channels.size());
    for (int64_t split = 1; split < splits_ && first < size; ++split) {
      transfer_.add(sums_of(call, index + split * blocks_.count()) + first,
                    sums_of(call, index) + first, std::min(sums_per_task, size - first));
    }
  });
  method_.for_each_task(blocks_.count() * most_panels(), [&](int64_t task, int) {
    const int64_t index = task / most_panels(), panel = task % most_panels();
    const FilterBlock block = block_of(index);
    if (panel >= block.panels.size()) return;
    panels_.unpack(call, panels_[block.panels.begin + panel], block.channels,
                   sums_of(call, index) + panel * panels_.size(block.channels.size()));
  });
}

template class FilterSums<float>;
template class FilterSums<double>;

}  // namespace lamina::cpu
