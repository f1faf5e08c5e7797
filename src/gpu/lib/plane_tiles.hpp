// Work-items that each take a tile of a plane, for the kernels of pooling and resizing.
#pragma once

#include "core/loop_nest.hpp"
#include "gpu/lib/loops.hpp"

namespace lamina::gpu {

// Loops over deep x down x across tiles in each plane, in the memory order of result, a volume. The
// views are those given, at the start of the plane, and then the tile's frame, row and column.
// Their first two axes may have been stepped.
inline Loops plane_tiles(const Layout& result, const Views& planes, int64_t deep, int64_t down,
                         int64_t across, bool wide_indices) {
  const Dims shape{planes.front().shape[0], planes.front().shape[1], deep, down, across};
  Views views{{result.dtype, shape, result.strides}};  // only to set the order
  for (const Layout& view : planes) {
    views.push_back({view.dtype, shape, {view.strides[0], view.strides[1], 0, 0, 0}});
  }
  for (const int axis : {2, 3, 4}) views.push_back(coordinate(shape, axis));
  views = simplify_loops(views);
  return {{views.begin() + 1, views.end()}, wide_indices};
}

}  // namespace lamina::gpu
