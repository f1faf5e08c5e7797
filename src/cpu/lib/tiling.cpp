#include "cpu/lib/tiling.hpp"

namespace lamina::cpu {

int64_t Tile::offset_in(const Layout& layout) const {
  int64_t offset = 0;
  for (int axis = 0; axis < layout.rank(); ++axis)
    offset += ranges[axis].begin * layout.strides[axis];
  return offset;
}

Block Tile::block_of(const Call& call, const Operand& operand, int row_axis,
                     int column_axis) const {
  const auto stride = [&](int axis) { return axis == no_axis ? 0 : operand.strides[axis]; };
  return {place_in(call, operand, offset_in(operand)).data,
          operand.dtype,
          size(row_axis),
          size(column_axis),
          stride(row_axis),
          stride(column_axis)};
}

int64_t even_part(int64_t total, int64_t limit, int64_t unit) {
  if (total <= limit) return total;
  const int64_t units = ceil_div(total, unit);
  const int64_t parts = ceil_div(units, std::max<int64_t>(1, limit / unit));
  return std::min(total, ceil_div(units, parts) * unit);
}

Tiling::Tiling(const Dims& shape) : shape_(shape), counts_(shape) {
  for (int axis = 0; axis < shape.size(); ++axis) tile_.push_back(1);
}

int64_t Tiling::cut(int axis, int64_t limit, int64_t unit) {
  if (axis == no_axis) return 1;
  tile_[axis] = even_part(shape_[axis], limit, unit);
  counts_[axis] = ceil_div(shape_[axis], tile_[axis]);
  return tile_[axis];
}

Tile Tiling::operator[](int64_t index) const {
  Tile tile;
  for (int axis = shape_.size() - 1; axis >= 0; --axis) {
    const int64_t begin = index % counts_[axis] * tile_[axis];
    tile.ranges[axis] = {begin, std::min(begin + tile_[axis], shape_[axis])};
    index /= counts_[axis];
  }
  return tile;
}

}  // namespace lamina::cpu
