#pragma once

#include <lamina/c/elementwise.h>

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

// Each column is a channel, or else each row is. Arrays have an element for each channel.
struct ChannelBlock {
  int64_t rows, columns;
  bool columns_are_channels;
  int64_t next = 0;  // the row at which the next tile starts, if rows are pixels
};

// (x - centre) * slope + offset. The forward pass has no centre.
template <class T>
struct ChannelLines {
  const T* centre;
  const T* slope;
  const T* offset;
};

// A byte for every eight columns, which must be channels.
struct MaskBytes {
  uint8_t* data;
  int64_t row, column;  // strides
};

// For each channel, part of the sums of e and of e * deviation. In the mirror e is the result, and
// the deviation is norm_x's. For moments both are the result less a centre.
template <class T>
struct PartSums {
  T *centre, *first, *second;
};

// The operands of ops::Epilogue for one tile. Those that are absent are null.
template <class T>
struct EpilogueTile {
  ChannelBlock block;
  Matrix<T> values;       // the sums, which become the results
  ChannelLines<T> lines;  // of the sums, or in the mirror of norm_x
  Matrix<T> residual, saved, norm_x;
  MaskBytes mask;
  T parameter;
  PartSums<T> part;  // which the mirror adds to
};

template <class T>
struct EpilogueKernels {
  using Sweep = void (*)(const EpilogueTile<T>&);
  Sweep (*sweep_for)(lamina_function activation, bool mirrored);
  void (*add_moments)(ChannelBlock, Matrix<T> values, PartSums<T>);

  template <Isa>
  static EpilogueKernels built_for();
};

}  // namespace lamina::cpu
