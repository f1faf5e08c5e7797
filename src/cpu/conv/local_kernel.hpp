// The products of a locally connected layer at one position. No weight is used at another, so the
// filter is read where it lies, and it is the images that are rearranged: batch along the lanes.
#pragma once

#include "cpu/conv/product_kernel.hpp"

namespace lamina::cpu {

// A strip of the filter's gradient is this many vectors wide.
inline constexpr int local_strip_vectors = 2;

template <class T>
struct FilterRows {
  T* data;
  int64_t stride;
  int64_t step;  // along a row; 1 for the filter's gradient
};

// Some rows of one position's filter, each for one channel of y.
template <class T>
struct LocalRows {
  FilterRows<T> filter;
  int64_t rows;
  int64_t reduction;  // of a row; at least a strip, for the filter's gradient
  T* x;
  const int64_t* offsets;  // in x, of the samples that each weight of a row meets
  Matrix<T> y;             // the samples of each row, in whole vectors
  int64_t samples;         // at most two vectors, except for the filter's gradient
  T* strip;                // room for a strip of each sample, for the filter's gradient
  Upcoming upcoming;
};

template <class T>
struct LocalKernels {
  using Function = void (*)(const LocalRows<T>&);
  Function add_to_y;
  Function add_to_x;
  Function filter_gradient;

  template <Isa>
  static LocalKernels built_for();
};

}  // namespace lamina::cpu
