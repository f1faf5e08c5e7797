// TMA's copies for kernels that take images or VOLUMES. The maps of volumes have the depth as the
// fourth of five axes, and those of images lack it.

namespace hopper {

struct Corner {
  int x0, x1, x2, depth, last;
};

FUNCTION void load_box(u32 destination, const ptx::TensorMap& map, u32 barrier, Corner at) {
  if constexpr (VOLUMES) {
    ptx::load_tile(destination, map, barrier, at.x0, at.x1, at.x2, at.depth, at.last);
  } else {
    ptx::load_tile(destination, map, barrier, at.x0, at.x1, at.x2, at.last);
  }
}

FUNCTION void load_windows(u32 destination, const ptx::TensorMap& map, u32 barrier, Corner at,
                           int tap_w, int tap_h, int tap_d) {
  if constexpr (VOLUMES) {
    ptx::load_im2col(destination, map, barrier, at.x0, at.x1, at.x2, at.depth, at.last, tap_w,
                     tap_h, tap_d);
  } else {
    ptx::load_im2col(destination, map, barrier, at.x0, at.x1, at.x2, at.last, tap_w, tap_h);
  }
}

FUNCTION void store_box(const ptx::TensorMap& map, u32 source, Corner at) {
  if constexpr (VOLUMES) {
    ptx::store_tile(map, source, at.x0, at.x1, at.x2, at.depth, at.last);
  } else {
    ptx::store_tile(map, source, at.x0, at.x1, at.x2, at.last);
  }
}

}  // namespace hopper
