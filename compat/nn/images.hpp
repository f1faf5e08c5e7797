// The nn layers take one image, (c, h, w), or a batch of them; the engine takes only batches.
#pragma once

#include "runtime/call.hpp"

namespace lamina::compat {

inline View as_batch(const View& images) {
  return images.rank() == 3 ? images.with_unit_axis(0) : images;
}

// A layer's input, which sets the rank of the layer's other images.
class Images {
 public:
  Images(const Call& call, const Tensor& input) : view_(call.view(input)) {
    require_argument(2, view_.rank() == 3 || view_.rank() == 4, input.name(),
                     ": 3D or 4D (batch mode) tensor expected, got the size ", view_.shape);
  }

  View batch() const { return as_batch(view_); }
  const Dims& shape() const { return view_.shape; }
  long channels() const { return shape()[view_.rank() - 3]; }
  long height() const { return shape()[view_.rank() - 2]; }
  long width() const { return shape()[view_.rank() - 1]; }

  Dims shape_with(long channels, long height, long width) const {
    if (view_.rank() == 3) return {channels, height, width};
    return {shape()[0], channels, height, width};
  }

 private:
  View view_;
};

}  // namespace lamina::compat
