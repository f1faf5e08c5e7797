// Cutting patches from images and adding them back.
#pragma once

#include <lamina/c/patches.h>

#include "ops/checks.hpp"

namespace lamina::ops {

// An operand as the caller gave it, and its strides along the axes of the problem.
struct PatchOperand : Operand {
  Dims batch_strides;
  int64_t patch_stride, row_stride, column_stride;
};

// `pixel` is image[corners[k] + (i, j)], and a term whose pixel is outside the image is left out.
//   gathering:  patches[r, i, j] = sum of factor[k, i, j] * pixel over the k of run r
//   scattering: pixel = sum of conj(factor[k, i, j]) * patches[k, i, j] over all k, i and j
// The result has no stride of 0.
struct Patches {
  bool scatters;
  Dims batch;  // never empty
  int64_t count, rows, columns;
  int64_t image_rows, image_columns;
  PatchOperand image, factor, patches;
  Operand corners;
  // For the probe's gradient, which is gathered from conj(pixel).
  bool conjugates = false;
  int64_t run = 1;

  int64_t runs() const { return ceil_div(count, run); }
  const Operand& result() const { return scatters ? image : patches; }
  double terms() const;
  double flops() const;
};

Patches describe_gather_patches(const Operand& image, const Operand& corners, const Operand& probe,
                                const Operand& patches);

}  // namespace lamina::ops
