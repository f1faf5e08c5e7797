// Convolution with the neighbouring pixels of one plane along the lanes, which share their weights.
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

// Memory that the next job will touch, as evenly spaced pieces.
struct Pieces {
  const char* data;
  int64_t count, stride, bytes;
};

// One image's planes.
template <class T>
struct Planes {
  T* data;
  int64_t plane, row;  // strides
};

// The source must hold real zeros wherever a window reaches, up to a whole number of tiles.
template <class T>
struct Stencil {
  const TapRun* runs;
  int64_t run_count;
  const TapColumn* tap_columns;
  int64_t tap_column_count;
  int64_t tap_step;  // within a run
  int64_t filter_taps;
  StencilAxis rows;
  int64_t columns;  // of the result
  int64_t left;     // the source's column where the first window starts
  int64_t planes;   // of the source, that add up to one result
  Planes<T> source;
  Matrix<T> result;  // dy, for a gradient
  T* filter;         // (plane, tap): single weights, or a vector of sums for each
  const T* bias;     // one element; null when absent
  bool relu;
  Pieces upcoming[2];
};

template <class T>
struct StencilKernels {
  using Function = void (*)(const Stencil<T>&);
  Function apply;
  Function add_gradient;

  template <Isa>
  static StencilKernels built_for();
};

}  // namespace lamina::cpu
