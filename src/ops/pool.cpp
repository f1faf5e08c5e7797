#include "ops/pool.hpp"

#include <limits>

namespace lamina::ops {
namespace {

// explicit_output counts only under LAMINA_ROUND_EXPLICIT.
Window window_along(int axis, const lamina_pool_desc& desc, const Operand& x,
                    int64_t explicit_output = 0) {
  return slide_window({.input = x.shape[2 + axis],
                       .output = explicit_output,
                       .taps = desc.window[axis],
                       .stride = desc.stride[axis],
                       .dilation = desc.dilation[axis],
                       .pad = desc.pad_before[axis]},
                      desc.pad_after[axis], "window", desc.rounding);
}

void check_indices(const Pool& pool) {
  require_integer(pool.indices);
  require_shape(pool.indices, pool.y.shape);
  if (pool.indices.dtype == DType::uint8) {
    require(pool.rows.taps * pool.columns.taps <= no_winner_in_window,
            "indices: uint8 serves windows of at most ", no_winner_in_window, " pixels");
  } else if (pool.indices.dtype == DType::int32) {
    require(pool.rows.input * pool.columns.input <= std::numeric_limits<int32_t>::max(),
            "indices: int32 cannot number the pixels of an image this large");
  }
}

}  // namespace

double Pool::flops() const {
  return static_cast<double>(y.count()) * static_cast<double>(rows.taps * columns.taps);
}

Dims pool_output_shape(const lamina_pool_desc& desc, const Operand& x) {
  require_images(x);
  require_in_range("rounding", desc.rounding, LAMINA_ROUND_FLOOR, LAMINA_ROUND_CEIL);
  return {x.shape[0], x.shape[1], window_along(0, desc, x).output, window_along(1, desc, x).output};
}

Pool describe_pool(Pass pass, const lamina_pool_desc& desc, const Operand& x, const Operand& y,
                   const Operand& indices) {
  require_images(x);
  require_type_of(y, x);
  require_images(y);
  require_in_range("mode", desc.mode, LAMINA_POOL_MAX, LAMINA_POOL_MAX);
  require_in_range("rounding", desc.rounding, LAMINA_ROUND_FLOOR, LAMINA_ROUND_EXPLICIT);
  const Pool pool{pass,
                  x,
                  y,
                  indices,
                  window_along(0, desc, x, y.shape[2]),
                  window_along(1, desc, x, y.shape[3])};
  require_shape(y, {x.shape[0], x.shape[1], pool.rows.output, pool.columns.output});
  require(indices || pass == Pass::forward, "indices: the gradient of max pooling needs them");
  if (indices) check_indices(pool);
  return pool;
}

}  // namespace lamina::ops
