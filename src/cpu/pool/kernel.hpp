#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

// The part of one output's window, along one axis, that lies in the box of x.
struct PoolWindow {
  int64_t offset;  // of its first tap in x
  int64_t taps;
  int64_t index;  // the first tap's share of a winner's index
};

struct PoolAxis {
  const PoolWindow* windows;
  int64_t outputs;
  int64_t offset_step, index_step;  // from one tap to the next
};

// Indices are held as T, which counts exactly as far as they go.
template <class T>
struct PoolBox {
  int64_t images, channels;
  PoolAxis rows, columns;
  Pixels<T> x;
  Pixels<T> y;
  Pixels<T> indices;  // null when absent
  T no_winner;
};

template <class T>
struct PoolKernels {
  void (*forward)(const PoolBox<T>&);
  // Adds y, the gradient, to the winners in x.
  void (*backward)(const PoolBox<T>&);

  template <Isa>
  static PoolKernels built_for();
};

}  // namespace lamina::cpu
