// A filter cut into panels, each for as many result channels as one register tile holds. In a
// packed panel the result channels are innermost, which makes it the b of a product.
#pragma once

#include "cpu/conv/direction.hpp"
#include "cpu/conv/product_kernel.hpp"

namespace lamina::cpu {

struct Panel {
  int64_t group;
  Range channels;  // of the result, counted over all groups
};

struct PanelStrides {
  int64_t r, s, c;
  int64_t t = 0;
};

enum class PanelOrder {
  taps_first,   // (t, r, s, source channel), which products read fastest
  like_filter,  // (source channel, t, r, s) if the filter is, so packing is one transposition
};

inline constexpr int64_t any_width = max_elements;

template <class T>
class Panels {
 public:
  Panels(const Direction& direction, Isa isa, PanelOrder order, int64_t widest = any_width);

  int64_t count() const { return direction_.conv.groups * per_group_; }
  Panel operator[](int64_t index) const;
  Range channels_of(Range panels) const {
    return {(*this)[panels.begin].channels.begin, (*this)[panels.end - 1].channels.end};
  }
  int64_t most_channels(int64_t panels) const {
    return panels * std::min(width_, direction_.results());
  }
  // Runs of this many panels share no byte of a mask.
  int64_t to_fill_bytes() const;
  // The length of a packed row, in whole vectors.
  int64_t width() const { return width_; }
  // The elements of a packed panel with this many source channels.
  int64_t size(int64_t sources) const { return direction_.conv.taps() * sources * width_; }
  int64_t size() const { return size(direction_.sources()); }
  PanelStrides strides(int64_t sources) const;
  PanelStrides strides() const { return strides(direction_.sources()); }
  bool channels_first() const { return channels_first_; }

  // Cuts (panel, source channel) into about this many pieces, for threads to pack.
  Tiling pieces(int64_t wanted) const;
  // sources counts within the group.
  void pack(const Call& call, const Panel& panel, Range sources, T* packed) const {
    pack(call, panel, sources, strides(sources.size()), packed);
  }
  void pack(const Call& call, const Panel& panel, Range sources, PanelStrides in_panel,
            T* packed) const;
  void unpack(const Call& call, const Panel& panel, Range sources, T* packed) const;

 private:
  Place origin(const Call& call, const Panel& panel, int64_t source) const;

  Direction direction_;
  Transfer<T> transfer_;
  int64_t width_;
  int64_t per_group_;
  bool channels_first_;
};

// The rows of a product that sums a panel's gradient: one for each tap of a rectangle and each
// channel.
class TapRows {
 public:
  TapRows(ProductRow* storage, const ops::Conv& conv, int64_t x_row, int64_t x_column,
          int64_t channels, PanelStrides in_panel)
      : rows_(storage),
        in_x_{conv.rows.dilation * x_row, conv.columns.dilation * x_column, 1},
        in_panel_(in_panel),
        channels_(channels) {}

  const ProductRow* data() const { return rows_; }
  // Returns the number of rows. Asking for the same rectangle again costs nothing.
  int64_t list(int64_t height, int64_t width);

 private:
  ProductRow* rows_;
  PanelStrides in_x_;
  PanelStrides in_panel_;
  int64_t channels_;
  std::pair<int64_t, int64_t> listed_{0, 0};
};

// The cycles that one core needs for products with this many rows, columns and steps of the
// reduction, in calls that each cover steps_per_call of them.
double product_cycles(Isa isa, DType dtype, double rows, int64_t columns, double reduction,
                      double steps_per_call);

}  // namespace lamina::cpu
