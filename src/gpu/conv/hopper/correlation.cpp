#include "gpu/conv/hopper/correlation.hpp"

#include <numeric>
#include <utility>

namespace lamina::gpu::hopper {

Axis::Axis(const ops::Window& window, bool backward)
    : window(window), walk{-window.pad, window.output, window.stride, window.span() - 1} {
  if (!backward) {
    if (window.dilation == 1) tap_step = source_phases = std::min(window.stride, window.taps);
    if (window.stride == 1) patch_reach = walk.reach;
    if (window.stride > 1 && window.stride <= 8 && window.dilation == 1)
      patch_reach = walk.reach / window.stride;
    return;
  }
  result_phases = std::min(window.stride, window.input);
  tap_step = window.stride / std::gcd(window.stride, window.dilation);
  const int64_t lowest = ceil_div(window.pad - (window.span() - 1), window.stride);
  const int64_t highest =
      std::max(lowest, floor_div(window.pad + result_phases - 1, window.stride));
  walk = {lowest, ceil_div(window.input, window.stride), 1, highest - lowest};
  // A phase without taps would have nothing to release its patch.
  if (tap_step == window.stride && window.taps >= tap_step) patch_reach = walk.reach;
}

Axis depth_axis(ops::Window frames, bool backward, bool halves) {
  if (halves) frames.taps += tap_gap(frames, backward);
  if (halves && backward) frames.pad += 1;
  Axis axis(frames, backward);
  if (!backward) axis.tap_step = axis.source_phases = 1;
  if (halves) {
    axis.result_phases = 1;
    axis.walk.count = ceil_div(backward ? frames.input : frames.output, 2);
  }
  const bool near = std::max({frames.stride, frames.span(), std::abs(frames.pad)}) <= 256;
  axis.patch_reach = near ? std::optional<int64_t>(0) : std::nullopt;
  return axis;
}

Stores stores_for(const Correlation& problem, bool patches) {
  Layout result = problem.conv.result();
  if (result.strides[1] == 1)
    return {true, static_cast<int>(std::gcd(problem.rows, result.vector_width(1)))};
  if (problem.w.result_phases > 1) return {false, 1};
  const int last = result.rank() - 1;
  for (int axis = last - 1; !patches && axis >= 2; --axis) {
    const Axis& outer = axis == last - 1 ? problem.h : problem.d;
    if (outer.result_phases > 1 || result.strides[axis] != result.shape[last]) break;
    result.shape[last] *= std::exchange(result.shape[axis], 1);
    result.strides[axis] = 0;
  }
  return {false, result.vector_width(last)};
}

std::optional<Layout> pixel_list(const Correlation& problem, bool patches) {
  if (patches || problem.planes || problem.has_gaps()) return std::nullopt;
  return as_pixel_list(problem.conv.result());
}

}  // namespace lamina::gpu::hopper
