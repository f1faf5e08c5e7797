// A filter cut into panels, each for as many result channels as one register tile holds. A packed
// panel is laid out (r, s, source channel, result channel), which makes it the b of a product.
#pragma once

#include "cpu/conv/direction.hpp"
#include "cpu/conv/product_kernel.hpp"

namespace lamina::cpu {

struct Panel {
  int64_t group;
  Range channels;  // of the result, counted over all groups
};

template <class T>
class Panels {
 public:
  Panels(const Direction& direction, Isa isa);

  int64_t count() const { return direction_.conv.groups * per_group_; }
  Panel operator[](int64_t index) const;
  Range channels_of(Range panels) const {
    return {(*this)[panels.begin].channels.begin, (*this)[panels.end - 1].channels.end};
  }
  // The length of a packed row, in whole vectors.
  int64_t width() const { return width_; }
  // The elements of a packed panel with this many source channels.
  int64_t size(int64_t sources) const { return direction_.conv.taps() * sources * width_; }
  int64_t size() const { return size(direction_.sources()); }

  // position is the offset of a locally connected layer's filter. sources counts within the group.
  void pack(const Call& call, const Panel& panel, int64_t position, T* packed) const;
  void unpack(const Call& call, const Panel& panel, int64_t position, Range sources,
              T* packed) const;

 private:
  Place origin(const Call& call, const Panel& panel, int64_t offset) const;

  Direction direction_;
  Transfer<T> transfer_;
  int64_t width_;
  int64_t per_group_;
};

// The cycles that one core needs for products with this many rows, columns and steps of depth, in
// calls that each cover depth_per_call of them.
double product_cycles(Isa isa, DType dtype, double rows, int64_t columns, double depth,
                      double depth_per_call);

}  // namespace lamina::cpu
