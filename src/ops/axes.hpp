// Images (n, c, h, w) and volumes (n, c, d, h, w) by the names of their axes. A volume is a stack
// of d frames, and an image counts as a volume of one.
#pragma once

#include "core/layout.hpp"

namespace lamina::ops {

struct Axes {
  int64_t n, c, d, h, w;

  bool operator==(const Axes&) const = default;
};

inline bool is_volume(const Layout& images) { return images.rank() == 5; }

inline Axes axes_of(const Dims& values, int64_t depth_of_image) {
  if (values.size() == 5) return {values[0], values[1], values[2], values[3], values[4]};
  return {values[0], values[1], depth_of_image, values[2], values[3]};
}
inline Axes sizes_of(const Layout& images) { return axes_of(images.shape, 1); }
inline Axes strides_of(const Layout& images) { return axes_of(images.strides, 0); }

// The values for a tensor of the model's rank.
inline Dims dims_like(const Layout& model, const Axes& values) {
  const auto& [n, c, d, h, w] = values;
  return is_volume(model) ? Dims{n, c, d, h, w} : Dims{n, c, h, w};
}

// Orders for Layout::packed.
inline Dims channels_last(const Layout& images) {
  return is_volume(images) ? Dims{0, 2, 3, 4, 1} : Dims{0, 2, 3, 1};
}
inline Dims batch_last(const Layout& images) {
  return is_volume(images) ? Dims{1, 2, 3, 4, 0} : Dims{1, 2, 3, 0};
}

}  // namespace lamina::ops
