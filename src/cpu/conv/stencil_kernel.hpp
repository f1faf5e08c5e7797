// Convolution without a sum across lanes, for layers with too few channels in a group to fill a
// matrix product. Lanes are either channels, each with a filter of its own, or the neighbouring
// pixels of one plane, which share their weights.
#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

inline constexpr int stencil_height = 8;
inline constexpr int longest_run = 7;

// Rows of the filter, such that each reads for one result row what the row before it reads for the
// next.
struct TapRun {
  int64_t source;  // the row that the first reads, from the window's corner
  int64_t tap;
  int64_t taps;
};

struct TapColumn {
  int64_t source;
  int64_t tap;
};

struct StencilAxis {
  int64_t results;
  int64_t corner;   // of the first result's window in the source
  int64_t step;     // in the source, from one result to the next
  int64_t sources;  // what lies outside [0, sources) counts as zero
};

template <class T>
struct Stencil {
  const TapRun* runs;
  int64_t run_count;
  const TapColumn* tap_columns;
  int64_t tap_column_count;
  int64_t tap_step;  // within a run
  int64_t filter_taps;
  StencilAxis rows, columns;
  int64_t length;  // the elements along the lanes; the source's are read in whole vectors
  int64_t planes;  // of the source, source.n apart, that add up to one result
  Pixels<T> source;
  Pixels<T> result;  // dy, for a gradient
  // Vectors: (vector of channels, tap) or, for a plane's gradient, (plane, tap). A plane's weights
  // are single elements.
  T* filter;
  const T* bias;  // whole vectors of channels, or one element for a plane; null when absent
  bool relu;
};

// The plane kernels have one column, whose length is the plane's width. Their source must hold
// real zeros wherever a window reaches, up to a whole number of tiles.
template <class T>
struct StencilKernels {
  using Function = void (*)(const Stencil<T>&);
  Function apply_to_channels;
  Function apply_to_plane;
  // Both add to the filter.
  Function add_channel_gradients;
  Function add_plane_gradient;

  template <Isa>
  static StencilKernels built_for();
};

}  // namespace lamina::cpu
