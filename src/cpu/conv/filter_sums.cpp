#include "cpu/conv/filter_sums.hpp"

#include <cmath>

namespace lamina::cpu {
namespace {

constexpr int64_t most_block_channels = 256;
// Whole register tiles of 6 or 8 rows, and then whole cache lines.
constexpr int64_t fine_channel_unit = 24;
constexpr int64_t channel_unit = 48;

}  // namespace

template <class T>
FilterSums<T>::FilterSums(Method& method, const Direction& direction, int64_t weights_per_tap,
                          int64_t boxes, int64_t wanted_tasks)
    : direction_(direction),
      transfer_(method.isa()),
      panels_(direction, method.isa(), PanelOrder::like_filter),
      blocks_({panels_.count(), direction.sources()}),
      boxes_(boxes) {
  // Blocks are about square, since both x and dy are read once for each block.
  const auto side = static_cast<int64_t>(std::sqrt(weights_per_tap));
  const int64_t channels = blocks_.cut(1, std::min(side + side / 2, most_block_channels),
                                       side >= channel_unit ? channel_unit : fine_channel_unit);
  const bool one_range = direction.conv.groups == 1 || channels == direction.sources();
  const int64_t columns =
      std::min(weights_per_tap / channels,
               most_block_channels / std::min<int64_t>(direction.conv.groups, 4));
  blocks_.cut(0, one_range ? ceil_div(columns, panels_.width()) : 1);

  // Tasks are long, so each worker should get as many. A share costs a copy of the filter.
  const int64_t workers = method.workers();
  const int64_t most_splits = std::min(boxes, ceil_div(wanted_tasks, blocks_.count()));
  const auto rounds = [&](int64_t splits) {
    return static_cast<double>(ceil_div(blocks_.count() * splits, workers) *
                               ceil_div(boxes, splits)) +
           0.05 * static_cast<double>(splits);
  };
  splits_ = 1;
  for (int64_t splits = 2; splits <= most_splits; ++splits) {
    if (rounds(splits) < rounds(splits_)) splits_ = splits;
  }
  block_size_ = most_panels() * panels_.size(channels);
  sums_ = method.reserve_shared<T>(tasks() * block_size_);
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
void FilterSums<T>::write(const Call& call, int64_t index) const {
  const int64_t task = index / most_panels();
  const int64_t panel = index % most_panels();
  const FilterBlock block = block_of(task);
  if (panel >= block.panels.size()) return;
  const int64_t size = panels_.size(block.channels.size());
  T* total = sums_of(call, task) + panel * size;
  for (int64_t split = 1; split < splits_; ++split) {
    transfer_.add(sums_of(call, task + split * blocks_.count()) + panel * size, total, size);
  }
  panels_.unpack(call, panels_[block.panels.begin + panel], 0, block.channels, total);
}

template class FilterSums<float>;
template class FilterSums<double>;

}  // namespace lamina::cpu
