// Nearest and linear resizing, of tensors in the form of planes.hpp.
#pragma once

#include <lamina/c/resize.h>

#include "ops/checks.hpp"
#include "ops/pass.hpp"

namespace lamina::ops {

// Output t reads the coordinate (t + shift) * step + offset, rounded once and clamped to
// [0, limit]. Coordinates never decrease. Nearest takes the pixel at the floor, and linear weighs
// each pixel by 1 less its distance, where that is positive.
struct ResizeAxis {
  int64_t input;
  int64_t output;
  int64_t factor = 0;   // unless 0, the coordinate is floor(t / factor) instead
  bool single = false;  // the arithmetic is float32, which holds the four numbers below exactly
  double shift = 0;
  double step = 0;
  double offset = 0;
  double limit = 0;

  double coordinate(int64_t t) const;
};

struct Resize {
  Pass pass;
  Operand x;  // dx in the backward pass
  Operand y;  // dy in the backward pass
  bool linear;
  ResizeAxis frames;
  ResizeAxis rows;
  ResizeAxis columns;

  const Operand& source() const { return pass == Pass::forward ? x : y; }
  const Operand& result() const { return pass == Pass::forward ? y : x; }
  bool has_frames() const { return frames.input > 1 || frames.output > 1; }
  double flops() const {
    return static_cast<double>(y.count()) * (!linear ? 1 : has_frames() ? 16 : 8);
  }
};

Resize describe_resize(Pass pass, const lamina_resize_desc& desc, const Operand& x,
                       const Operand& y);

}  // namespace lamina::ops
