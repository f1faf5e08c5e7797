// The frame of a backward_filter pass. A task sums one block of the filter, some panels by some
// channels of x, over a share of the pixels. With too few blocks to occupy the threads there are
// several shares, whose sums a second step adds in a fixed order.
#pragma once

#include "cpu/conv/panels.hpp"

namespace lamina::cpu {

struct FilterBlock {
  Range panels;
  Range channels;  // within a group
};

// What a method's tasks cost, in cycles. A pair is a channel of x with one of dy.
struct BlockCosts {
  int64_t boxes;       // of pixels, and so the most shares there can be
  int64_t most_pairs;  // in a block
  double pair_in_box;
  double x_channel_in_box;
  double dy_channel_in_box;
  double pair_in_share;  // besides adding the shares
};

template <class T>
class FilterSums {
 public:
  FilterSums(Method& method, const Direction& direction, const BlockCosts& costs);

  const Panels<T>& panels() const { return panels_; }
  int64_t most_panels() const { return blocks_.tile_size(0); }
  int64_t most_channels() const { return blocks_.tile_size(1); }
  // The channels of x that a block reads, and a bound on their number.
  Range x_channels(const FilterBlock& block) const;
  int64_t most_x_channels() const;

  int64_t tasks() const { return blocks_.count() * splits_; }
  FilterBlock block_of(int64_t task) const;
  Range boxes_of(int64_t task) const { return share_of(boxes_, task / blocks_.count(), splits_); }
  // The block's packed panels, one after another.
  T* sums_of(const Call& call, int64_t task) const { return sums_.in(call) + task * block_size_; }

  // Adds the shares and writes the filter.
  void finish(const Call& call) const;

 private:
  double time_of(const BlockCosts& costs, const Tiling& blocks, int64_t splits) const;

  const Method& method_;
  Direction direction_;
  Transfer<T> transfer_;
  Panels<T> panels_;
  Tiling blocks_;
  int64_t boxes_;
  int64_t splits_ = 1;
  int64_t block_size_;
  Scratch<T> sums_;
};

}  // namespace lamina::cpu
