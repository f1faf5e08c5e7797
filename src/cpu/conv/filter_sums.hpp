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

template <class T>
class FilterSums {
 public:
  // A block has about weights_per_tap weights for each tap. boxes is the most shares there can be.
  FilterSums(Method& method, const Direction& direction, int64_t weights_per_tap, int64_t boxes,
             int64_t wanted_tasks);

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

  // The second step's tasks, each of which writes one panel of one block.
  int64_t writes() const { return blocks_.count() * most_panels(); }
  void write(const Call& call, int64_t index) const;

 private:
  Direction direction_;
  Transfer<T> transfer_;
  Panels<T> panels_;
  Tiling blocks_;
  int64_t boxes_;
  int64_t splits_;
  int64_t block_size_;
  Scratch<T> sums_;
};

}  // namespace lamina::cpu
