// What the kernels of pooling and resizing see. Each element of a result is made from a block of
// its source: runs of frames, of rows and of columns, which tables give. So gradients gather too.
#pragma once

#include "cpu/simd/isa.hpp"

namespace lamina::cpu {

// A box of a tensor, contiguous along c or along w.
template <class T>
struct Planes {
  T* data;                // null when absent
  int64_t n, c, d, h, w;  // strides
};

// The taps of one result along one axis.
struct Run {
  int64_t first;  // in the source's box
  int64_t count;
  int64_t index;  // the first tap's place among the weights, or its share of a winner's index
};

template <class T>
struct RunAxis {
  const Run* runs;
  const T* weights;
  int64_t size;
  int64_t step, index_step;  // from one tap to the next
  // The results whose runs are alike, and so can share a vector along this axis.
  int64_t regular_begin, regular_end;
};

template <class T>
struct RunBox {
  using Element = T;

  int64_t images, channels;
  RunAxis<T> frames, rows, columns;
  Planes<T> source, result;
  bool volume;  // else there is one frame, made from one frame with a weight of 1
};

}  // namespace lamina::cpu
