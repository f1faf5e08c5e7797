// Lists the products that make a box of results: one for each region of pixels that use the same
// taps, so that padding is never multiplied.
#pragma once

#include "cpu/conv/panels.hpp"
#include "cpu/conv/spans.hpp"

namespace lamina::cpu {

// A box's pixels in each tensor, and the panel that takes one to the other.
template <class T>
struct BoxOperands {
  Box box, source_box;
  Pixels<T> source, result, addend;
  const T* panel;
  PanelStrides in_panel;
  int64_t sources;  // the channels that the reduction takes
};

template <class T>
class Regions {
 public:
  struct Region {
    Product<T> product;  // less its columns
    int64_t turns;       // each with the next frame of taps
  };

  // With joins_frames, a product takes all the frames of taps where its loops allow.
  Regions(const Direction& direction, bool joins_frames);
  void reserve(Method& method, BoxSize largest);

  int64_t count() const {
    return std::ssize(frames_.list) * std::ssize(rows_.list) * std::ssize(columns_.list);
  }
  const Spans& frames() const { return frames_; }
  std::span<const Region> list(const Call& call, int worker, const BoxOperands<T>& operands) const;

 private:
  Spans frames_, rows_, columns_;
  bool joins_frames_;
  Scratch<ProductRow> product_rows_;
  Scratch<Region> regions_;
};

}  // namespace lamina::cpu
