#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

// Each column is a channel, or else each row is. Arrays have an element for each channel.
struct ChannelBlock {
  int64_t rows, columns;
  bool columns_are_channels;
};

template <class T>
struct ChannelLines {
  const T* centre;
  const T* slope;
  const T* offset;
};

template <class T>
struct EpilogueKernels {
  // y = (x - centre) * slope + offset + addend. The addend may be null, and y may be x.
  void (*line)(ChannelBlock, Matrix<T> x, ChannelLines<T>, Matrix<T> addend, Matrix<T> y);
  // With e for the weights, or without them for x - centre: first = sum of e, and second = sum of
  // e * (x - centre).
  void (*sum)(ChannelBlock, Matrix<T> x, Matrix<T> weights, const T* centre, T* first, T* second);

  template <Isa>
  static EpilogueKernels built_for();
};

}  // namespace lamina::cpu
