// Cuts a shape into tiles, one for each task.
#pragma once

#include "cpu/lib/transfer.hpp"

namespace lamina::cpu {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool operator==(const Range&) const = default;
};

// One of several nearly equal parts of [0, total).
inline Range share_of(int64_t total, int64_t part, int64_t parts) {
  return {total * part / parts, total * (part + 1) / parts};
}

// Of the element at a row-major index.
inline int64_t offset_at(int64_t index, const Dims& shape, const Dims& strides) {
  int64_t offset = 0;
  for (int axis = shape.size() - 1; index > 0; index /= shape[axis--]) {
    offset += index % shape[axis] * strides[axis];
  }
  return offset;
}

// Stands for a missing row or column axis, of size 1.
inline constexpr int no_axis = -1;

struct Tile {
  std::array<Range, max_rank> ranges;

  int64_t size(int axis) const { return axis == no_axis ? 1 : ranges[axis].size(); }
  int64_t offset_in(const Layout& layout) const;
  Block block_of(const Call& call, const Operand& operand, int row_axis, int column_axis) const;
};

// The size, at most limit, that cuts total into the fewest and most even parts. It is a multiple
// of unit, which may take it past limit, unless one part covers everything.
int64_t even_part(int64_t total, int64_t limit, int64_t unit = 1);

class Tiling {
 public:
  Tiling() = default;
  // Starts with tiles of one element.
  explicit Tiling(const Dims& shape);

  // Sets the tiles' size along an axis to even_part(its size, limit, unit), and returns it.
  int64_t cut(int axis, int64_t limit, int64_t unit = 1);
  int64_t tile_size(int axis) const { return axis == no_axis ? 1 : tile_[axis]; }
  int64_t count() const { return counts_.product(); }
  // The last axis varies fastest.
  Tile operator[](int64_t index) const;

 private:
  Dims shape_;
  Dims tile_;
  Dims counts_;
};

}  // namespace lamina::cpu
