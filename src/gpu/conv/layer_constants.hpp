// The part of a layer that kernels take as constants. Batch and image size stay run-time values.
#pragma once

#include "gpu/lib/program.hpp"
#include "ops/conv.hpp"

namespace lamina::gpu {

inline Program& define_layer(Program& program, const ops::Conv& conv) {
  return program.define("GROUPS", conv.groups)
      .define("GROUP_INPUTS", conv.group_inputs())
      .define("GROUP_OUTPUTS", conv.group_outputs())
      .define("FILTER_H", conv.rows.taps)
      .define("FILTER_W", conv.columns.taps)
      .define("STRIDE_H", conv.rows.stride)
      .define("STRIDE_W", conv.columns.stride)
      .define("DILATION_H", conv.rows.dilation)
      .define("DILATION_W", conv.columns.dilation);
}

}  // namespace lamina::gpu
