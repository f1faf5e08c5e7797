// A forward or backward_data pass as correlate.cu sees it, and the steps from it to a launch. The
// kernel explains the words.
#pragma once

#include <variant>

#include "gpu/conv/hopper/pipeline.hpp"

namespace lamina::gpu::hopper {

inline constexpr int panel_pixels = 64;  // of a line of 128 bytes, in a source read as planes

struct Axis {
  Axis(const ops::Window& window, bool backward);

  // The arguments of the Axis template in correlate.cu.
  std::array<int64_t, 7> constants() const {
    return {window.taps, window.stride, window.dilation,
            window.pad,  tap_step,      result_phases * source_phases,
            walk.lowest};
  }

  ops::Window window;
  Walk walk;
  int64_t result_phases = 1;
  int64_t source_phases = 1;
  int64_t tap_step = 1;
  std::optional<int64_t> patch_reach;  // past a tile's pixels, if patches can be used
};

// Between the taps with which two neighbouring frames of the result meet one of the source.
inline int64_t tap_gap(const ops::Window& frames, bool backward) {
  return backward ? 1 : frames.stride;
}
Axis depth_axis(ops::Window frames, bool backward, bool halves);

struct Correlation {
  ops::Conv conv;
  bool backward;
  Operand source;
  bool planes;  // the source is read as it lies, with its pixels innermost
  bool filter_rows_innermost;
  bool halves;
  Axis d, h, w;
  int64_t rows, reduction;  // of one group
  int64_t first_row = 0;    // those before it are left to another launch

  int64_t own_rows() const { return rows - first_row; }
  int64_t result_phases() const { return d.result_phases * h.result_phases * w.result_phases; }
  // Between the pixels of one phase of the result.
  bool has_gaps() const {
    return backward && std::max({d.window.stride, h.window.stride, w.window.stride}) > 1;
  }
  int64_t source_phases() const { return h.source_phases * w.source_phases; }
  // The taps in depth of a tile, on average.
  double frames() const {
    const int64_t phases = halves && backward ? d.window.stride : d.result_phases;
    return static_cast<double>(d.window.taps) / static_cast<double>(phases);
  }
  // Of a box that holds some of the result's channels.
  int64_t box_channels(DType dtype) const { return halves ? 32 : 128 / size_of(dtype); }
  int64_t all_slices() const { return ceil_div(reduction * size_of(conv.dtype()), slice_bytes); }
};

// How the threads store the result.
struct Stores {
  bool along_rows;
  int width;
};
Stores stores_for(const Correlation& problem, bool patches);
// The result, if a tile's columns are evenly spaced in it.
std::optional<Layout> pixel_list(const Correlation& problem, bool patches);

using Map = std::variant<cuda::TiledMap, cuda::Im2colMap>;

struct TiledCorrelation {
  Pipeline pipeline;
  bool patches;
  int64_t patch_width;
  Map source_map;
  int64_t across, down;  // pixels, or tiles, in a phase of one image
  int64_t tiles;
  int source_lines;
  std::optional<cuda::TiledMap> result_map{};
  std::vector<Map> stream_maps{};
  int64_t segment_spots = 1, period = 1;  // see Parameters in correlate.cu
};

// parts is 0 for im2col, else the width of a patch's tile in runs of eight pixels.
std::optional<TiledCorrelation> tile(const Correlation& problem, TileShape shape, int parts,
                                     const Capabilities& device);
double estimate(const Correlation& problem, const TiledCorrelation& tiling,
                const Capabilities& device);
Executor prepare(const Correlation& problem, const TiledCorrelation& tiling, Accelerator& device);

}  // namespace lamina::gpu::hopper
