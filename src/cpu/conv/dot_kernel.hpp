// What the bfloat16 dot products need besides the product kernel. Only the AVX-512 build has any.
#pragma once

#include "cpu/conv/product_kernel.hpp"

namespace lamina::cpu {

// to[row][column] = the word that holds low[row][column] and high[row][column].
struct PairBlock {
  const uint16_t *low, *high;  // null for zeros
  uint32_t* to;
  int64_t rows, columns;
  int64_t from_row, from_column;  // strides
  int64_t to_row, to_column;
};

struct DotKernels {
  // Returns whether all the numbers are finite.
  bool (*make_pairs)(const PairBlock&);
  // A product of pairs on AMX's tiles, for at most 64 columns. It uses Product::scratch.
  void (*multiply_tiles)(const Product<float>&);
  int64_t scratch_size;

  template <Isa>
  static DotKernels built_for();
};

}  // namespace lamina::cpu
