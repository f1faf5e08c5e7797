// The part of a layer that kernels take as constants. Batch and image size stay run-time values.
#pragma once

#include "gpu/lib/arguments.hpp"
#include "gpu/lib/program.hpp"
#include "ops/conv.hpp"

namespace lamina::gpu {

inline Program& define_layer(Program& program, const ops::Conv& conv) {
  return program.define("VOLUMES", conv.on_volumes())
      .define("GROUPS", conv.groups)
      .define("GROUP_INPUTS", conv.group_inputs())
      .define("GROUP_OUTPUTS", conv.group_outputs())
      .define("FILTER_D", conv.frames.taps)
      .define("FILTER_H", conv.rows.taps)
      .define("FILTER_W", conv.columns.taps)
      .define("STRIDE_D", conv.frames.stride)
      .define("STRIDE_H", conv.rows.stride)
      .define("STRIDE_W", conv.columns.stride)
      .define("DILATION_D", conv.frames.dilation)
      .define("DILATION_H", conv.rows.dilation)
      .define("DILATION_W", conv.columns.dilation);
}

// The strides n, c, d, h and w, as parameters of index_t.
inline void add_strides(Arguments& arguments, const Layout& images) {
  const auto [n, c, d, h, w] = ops::strides_of(images);
  for (const int64_t stride : {n, c, d, h, w}) arguments.index(stride);
}

// Likewise k, c, t, r and s.
inline void add_filter_strides(Arguments& arguments, const ops::Conv& conv) {
  const ops::ConvFilterStrides w = conv.filter_strides();
  for (const int64_t stride : {w.k, w.c, w.t, w.r, w.s}) arguments.index(stride);
}

}  // namespace lamina::gpu
