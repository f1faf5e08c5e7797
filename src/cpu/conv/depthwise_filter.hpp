// The filter in the form that the depthwise kernels take, a bundle of channels at a time.
#pragma once

#include "cpu/conv/depthwise_kernel.hpp"
#include "cpu/conv/direction.hpp"
#include "cpu/conv/spans.hpp"

namespace lamina::cpu {

template <class T>
class BundledFilter {
 public:
  // Each row keeps the taps of one phase of the columns together, in the order of their sources.
  BundledFilter(Method& method, const Direction& direction, const Spans& columns);

  const std::vector<ColumnRun>& runs_of(size_t phase) const { return runs_[phase]; }
  int64_t row_size() const { return direction_.conv.columns.taps * bundle_channels<T>; }
  int64_t frame_size() const { return direction_.conv.rows.taps * row_size(); }
  int64_t plane_size() const { return direction_.conv.taps() * bundle_channels<T>; }
  // Of one bundle.
  int64_t size() const { return direction_.sources() * plane_size(); }

  void pack(const Call& call, int worker, Range channels, T* packed) const;
  void unpack(const Call& call, int worker, Range channels, T* packed) const;

 private:
  // Calls move(in the packed bundle, in the flat one, elements) on all of it.
  template <class Move>
  void pair_up(T* packed, T* flat, const Move& move) const;
  Place origin(const Call& call, Range channels) const;

  Direction direction_;
  Transfer<T> transfer_;
  int64_t lanes_;
  std::vector<std::vector<ColumnRun>> runs_;
  std::vector<int64_t> columns_;  // of the filter, for each place in a packed row
  Scratch<T> flat_;               // (source channel, t, r, s, result channel)
};

}  // namespace lamina::cpu
