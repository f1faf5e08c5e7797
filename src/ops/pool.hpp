// Pooling. Every problem is brought to the form of planes.hpp, with windows that slide over the
// last three of five axes. So CHWN looks like NHWC, an image has one frame, and pooling across
// channels has windows of one tap along two axes.
#pragma once

#include <lamina/c/pool.h>

#include "ops/pass.hpp"
#include "ops/window.hpp"

namespace lamina::ops {

// What a uint8 index holds for a window with no winner.
inline constexpr int no_winner_in_window = 255;

struct PoolAxis : Window {
  // Window o is [floor(o * input / output), ceil((o + 1) * input / output)), and taps and stride
  // only estimate it.
  bool adaptive = false;
  // Whether indices count along this axis. If so, and there are any, index_step is what one tap
  // adds to a uint8 index, and one pixel to any other.
  bool numbered = false;
  int64_t index_step = 0;
  // The divisor of an average is a product of all axes' extents. An extent is fixed_extent unless
  // that is 0, and otherwise counts the taps from counted_begin to before counted_end.
  int64_t fixed_extent = 0;
  int64_t counted_begin = 0;
  int64_t counted_end = 0;

  // Each pixel is its own window.
  static PoolAxis unpooled(int64_t size) { return {{size, size, 1, 1, 1, 0}, false, false, 0, 1}; }

  // Whether it has one pixel, and one window that is just that pixel.
  bool is_trivial() const { return input == 1 && output == 1 && taps == 1 && pad == 0; }
  // Whether no window leaves the image.
  bool has_whole_windows() const {
    return !adaptive && pad <= 0 && (output - 1) * stride - pad + span() <= input;
  }
  // Whether one window is the whole axis, or each pixel is its own.
  bool is_all_or_nothing() const {
    if (adaptive || pad != 0) return false;
    return (output == 1 && taps == input && span() == input) ||
           (output == input && taps == 1 && stride == 1);
  }
};

enum class PoolTask {
  maximum,       // y, and any indices, from x
  average,       // y from x
  find_winners,  // indices from x and y: the first pixel that equals y
  to_winners,    // the gradient of a maximum, by indices
  to_equals,     // the same, to each pixel of x_values that equals y_values
  to_all,        // the gradient of an average
};

struct Pool {
  PoolTask task;
  Operand x;         // dx in a gradient
  Operand y;         // dy in a gradient
  Operand indices;   // shaped like y
  Operand x_values;  // for to_equals
  Operand y_values;
  PoolAxis frames{};
  PoolAxis rows{};
  PoolAxis columns{};
  bool nan_wins = true;  // a maximum, and equals NaN
  double lowest = 0;     // where a maximum starts
  bool divide_empty = false;
  bool first_equal_only = false;  // to_equals is to be done as find_winners, then to_winners

  std::array<PoolAxis, 3> axes() const { return {frames, rows, columns}; }
  // The pixels in a window, which may be too many for an integer.
  double taps() const;
  bool averages() const { return task == PoolTask::average || task == PoolTask::to_all; }
  bool is_gradient() const { return task >= PoolTask::to_winners; }
  bool indexes_taps() const { return !indices || indices.dtype == DType::uint8; }
  int64_t first_index() const { return indices && indices.dtype == DType::float32 ? 1 : 0; }
  // How many values the indices, or any that number pixels, can take.
  int64_t pixels_indexed() const;
  // What a gradient compares for each window, if anything.
  const Operand& window_keys() const { return task == PoolTask::to_equals ? y_values : indices; }
  const Operand& result() const { return is_gradient() ? x : y; }
  double flops() const;
};

Dims pool_output_shape(const lamina_pool_desc& desc, const Operand& x);
Pool describe_pool(Pass pass, const lamina_pool_desc& desc, const Operand& x, const Operand& y,
                   const Operand& indices);
Pool describe_pool_by_value(const lamina_pool_desc& desc, const Operand& x, const Operand& y,
                            const Operand& dy, const Operand& dx);

// The two steps of a gradient with first_equal_only. The indices between them take this slot.
std::pair<Pool, Pool> through_indices(const Pool& pool, int slot);

}  // namespace lamina::ops
