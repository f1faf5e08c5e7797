// Convolution with channels along the lanes, for groups so narrow that a whole number of them fill
// a bundle, which is one cache line of channels.
//
// A channel must meet every source of its group. Rather than shuffle each source vector, the kernel
// does a depthwise convolution for each of several turns, and swaps the lanes of its sums between
// them: in turn t, lane i holds the result of channel i ^ lane_flip(t).
#pragma once

#include "cpu/conv/stencil_kernel.hpp"

namespace lamina::cpu {

template <class T>
inline constexpr int64_t bundle_channels = 64 / sizeof(T);

// The most taps in a run. Narrow groups and float64 have only the kernels for short ones.
template <class T>
constexpr int64_t longest_column_run(int64_t group) {
  return group == 1 && sizeof(T) == 4 ? longest_run : 3;
}

// Whether moving part of a vector costs no more than moving all of it.
constexpr bool has_free_masks(Isa isa) { return isa == Isa::avx512; }

// Taps in a row of the filter, such that each reads for one result what an earlier one reads for
// the next.
struct ColumnRun {
  int64_t source;  // the column that the first reads, from the window's corner
  int64_t tap;
  int taps;
  int spacing;  // the taps in one step of the source's columns: 1, or 2 in a run of 3, 5 or 7
};

// Some bundles of channels in one phase of a box.
template <class T>
struct BundleJob {
  const ColumnRun* runs;
  int64_t run_count;  // at least 1, though a run may have no taps
  StencilAxis rows, columns;
  int64_t row_taps;
  int64_t row_pace;      // in the source's rows, from one row of taps to the next
  int64_t rows_at_once;  // of taps, so that they stay in the first-level cache
  int64_t images;
  int64_t group;     // a power of two
  int64_t channels;  // whole vectors are read and written, unless `has_free_masks`
  Pixels<T> source;
  Pixels<T> result;  // dy, for a gradient
  T* filter;         // (bundle, turn and source vector of the group, row, tap, channel)
  int64_t filter_bundle, filter_plane, filter_row;  // strides
  const T* bias;
  bool continues;  // adds to the result, which has the bias already
  bool relu;
  // How many rows ahead to fetch each tensor, or 0. Processors follow neither so many streams, nor
  // one that has gaps.
  int64_t source_lead, result_lead;
  Pieces upcoming[2];
};

template <class T>
struct DepthwiseKernels {
  using Function = void (*)(const BundleJob<T>&);
  Function apply;
  Function add_gradient;

  template <Isa>
  static DepthwiseKernels built_for();
};

}  // namespace lamina::cpu
