// Convolution of images and volumes, and locally connected layers, in all three passes.
#pragma once

#include <lamina/c/conv.h>

#include <optional>

#include "ops/axes.hpp"
#include "ops/epilogue.hpp"
#include "ops/window.hpp"

namespace lamina::ops {

enum class ConvPass { forward, backward_data, backward_filter };

struct ConvFilterStrides {
  int64_t p, q;  // 0 in a convolution, whose positions share one filter
  int64_t k, c, t, r, s;
};

// The window in which output i reads input i alone.
inline Window pointwise(int64_t size) { return {size, size, 1, 1, 1, 0}; }
inline bool is_pointwise(const Window& window) {
  return window.taps == 1 && window.stride == 1 && window.pad == 0 && window.input == window.output;
}

// x, w and y name roles in the forward pass; a backward pass has gradients in some of them.
// Only volumes have the axes in brackets.
struct Conv {
  ConvPass pass;
  Operand x;      // (n, c, [d], h, w)
  Operand w;      // (p, q, k, c / groups, [t], r, s), with p = q = 1 in a convolution
  Operand y;      // (n, k, [z], p, q)
  Operand bias;   // absent, or broadcast to the result's shape
  Window frames;  // pointwise(1) for images
  Window rows;
  Window columns;
  int64_t groups;
  bool relu;
  bool allow_tf32;
  // The positions that one filter of a local w sums over. Only backward_filter has more than one.
  std::array<int64_t, 2> filter_tile = {1, 1};
  // Whether w is the same in every run, so that an executor may keep what it makes of it.
  bool constant_filter = false;
  bool allow_winograd = false;
  // The fused planners set this in place of bias and relu. Their plans take no alpha or beta.
  std::optional<Epilogue> fused{};

  // Of the inputs. A step of a larger plan may write a wider result.
  DType dtype() const { return pass == ConvPass::backward_data ? y.dtype : x.dtype; }
  int64_t batch() const { return x.shape[0]; }
  int64_t group_inputs() const { return x.shape[1] / groups; }
  int64_t group_outputs() const { return y.shape[1] / groups; }
  bool on_volumes() const { return is_volume(x); }
  std::array<Window, 3> windows() const { return {frames, rows, columns}; }
  bool is_pointwise() const { return std::ranges::all_of(windows(), ops::is_pointwise); }
  int64_t taps_in_frame() const { return rows.taps * columns.taps; }
  int64_t taps() const { return frames.taps * taps_in_frame(); }
  int64_t positions() const { return frames.output * rows.output * columns.output; }
  // Whether each output position, or tile of them, has a filter of its own.
  bool local() const { return w.shape[0] * w.shape[1] > 1; }
  bool tiled() const { return filter_tile[0] * filter_tile[1] > 1; }
  Epilogue epilogue() const {
    return fused.value_or(
        Epilogue{.shift = bias, .activation = {relu ? LAMINA_RELU : LAMINA_COPY}});
  }
  std::vector<Operand> operands() const;
  bool scalable() const { return !fused; }
  bool has_bias_per_position() const { return epilogue().varies_by_position(); }
  ConvFilterStrides filter_strides() const {
    const Dims& of = w.strides;
    const int r = w.rank() - 2;
    return {of[0], of[1], of[2], of[3], on_volumes() ? of[4] : 0, of[r], of[r + 1]};
  }
  // The sizes or strides of a filter: `position` for p and q, then (k, c, t, r, s).
  Dims filter_dims(int64_t position, const Axes& others) const;
  // An order of the six axes that the filter has for images, with t just outside r if it has seven.
  Dims filter_order(const Dims& order) const;
  // The tensor that this pass writes.
  const Operand& result() const {
    return pass == ConvPass::forward ? y : pass == ConvPass::backward_data ? x : w;
  }
  Operand& result() {
    return pass == ConvPass::forward ? y : pass == ConvPass::backward_data ? x : w;
  }
  // A layer on volumes as one on images, if it treats two neighbouring axes alike and they merge.
  std::optional<Conv> on_images() const;
  // A layer on sequences as one on a single image, with a row for each sample, so that tiles fill.
  std::optional<Conv> with_batch_as_rows() const;
  double flops() const;
  // What decides the fastest kernel. Tuning files hold this text, so it must never change.
  std::string tuning_key() const;
};

Dims conv_output_shape(const lamina_conv_desc& desc, const Operand& x, const Operand& w);
Conv describe_conv(ConvPass pass, const lamina_conv_desc& desc, const Operand& x, const Operand& w,
                   const Operand& bias, const Operand& y);

}  // namespace lamina::ops
