// The matrix product behind every convolution: c[row] = sum over i of a[row][i] * b[i].
// Rows are listed, and the reduction is a nest of strided loops, so a is read where it lies in the
// image.
#pragma once

#include "cpu/simd/views.hpp"

namespace lamina::cpu {

// Offsets from the product's pointers.
struct ProductRow {
  int64_t a, c, addend;
};

struct ReductionLoop {
  int64_t count, a_step, b_step;
};

// Memory that the next step will touch, which a product prefetches as it goes.
struct Upcoming {
  const void* data;
  int64_t bytes;
};

// The part of an epilogue that a product applies as it stores. What is absent is null.
template <class T>
struct ProductEnding {
  const T* scale;   // for each column
  const T* shift;   // likewise
  const T* addend;  // for each element
  bool relu;
  // For a multiplier that rounds: bfloat16 in the places of the addend, and of c for the results.
  // Both have the addend's offsets.
  const uint16_t* rounded_addend = nullptr;
  uint16_t* rounded = nullptr;
};

template <class T>
struct Product {
  const T* a;
  const T* b;  // its rows are read in whole vectors, whatever columns is
  T* c;
  const ProductRow* rows;
  int64_t row_count;
  int64_t columns;
  ReductionLoop reduction[3];  // outermost first
  bool accumulate;             // adds to c
  ProductEnding<T> ending{};
  Upcoming upcoming[3]{};   // fetched one after another
  const T* alongside[2]{};  // laid out like c, and fetched for the epilogue; null when absent
  T* scratch = nullptr;     // for a multiplier that asks for some
};

// The kernel that runs a method's products.
template <class T>
struct Multiplier {
  void (*multiply)(const Product<T>&);
  int64_t scratch_size = 0;
  double pace = 1;  // its time over that of ProductKernels::multiply
  bool rounds = false;
};

template <class T>
struct ProductKernels {
  void (*multiply)(const Product<T>&);
  // For words that each hold two bfloat16 numbers. It rounds. Only float on AVX-512 has it.
  void (*multiply_pairs)(const Product<T>&);
  int64_t best_columns;  // of one register tile
  int64_t most_columns;

  template <Isa>
  static ProductKernels built_for();
};

}  // namespace lamina::cpu
