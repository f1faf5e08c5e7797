// Fourier transforms, alone or with a product or a projection between two of them.
#pragma once

#include <lamina/c/fft.h>

#include "core/complex.hpp"
#include "ops/checks.hpp"

namespace lamina::ops {

// Twice this, the length that Bluestein's algorithm pads to, still fits in max_extent.
inline constexpr int64_t max_fft_length = int64_t{1} << 28;

// F is the unscaled forward transform of a frame, B the unscaled inverse, and u = sign(F x).
enum class FftPass {
  transform,         // y = scale * F x, or B x
  filter,            // y = scale * B(F x * factor), with conj(factor) if conjugate
  filter_gradient,   // y = scale * (sum of conj(F x) * F dy), conjugated if conjugate
  project,           // y = scale * B(u * factor)
  project_gradient,  // y = scale * B(factor / |F x| * i u * Im(conj(u) * F dy)), 0 where F x is 0
                     // dmodulus = scale * Re(conj(u) * F dy), without alpha and beta
};

// What the points of a frame are, along its last axis of n. Bins are always complex.
enum class FftSignal {
  complex,
  // Spectra hold bins 0 to n / 2. Only for transform and filter.
  real,
  // Real and padded with zeros to n, and then multiplied by exp(-2 pi i j / (4 n)); a result is the
  // real part of what is left when that is undone. A filter then convolves modulo x^n + i, in which
  // the terms that wrap round are imaginary. So n complex points do the work of 2 n real ones. Only
  // for one axis with no prime factor above 5, and not for projections.
  modulated,
};

// An operand as the caller gave it, and its strides along the axes of the problem. They are 0
// where it is broadcast, and for an absent operand.
struct FftOperand : Operand {
  Dims batch_strides;
  Dims frame_strides;
  int64_t length = 1;  // along the last frame axis
};

// A batch of frames, each transformed along all of its axes. Both lists of axes go from the
// outermost to the innermost of y, and leave out axes of length 1, except that neither is empty:
// with no axis left, it is {1}. A fused pass has at most two frame axes. The axis of a signal that
// is not complex is always there, and last.
//
// Only in filter_gradient and with weights may y have a stride of 0: that axis is summed. Such axes
// come first in their list, and in filter_gradient frame axes can be among them.
struct Fft {
  FftPass pass;
  Dims batch;
  Dims lengths;
  FftOperand x;
  FftOperand factor;    // h, which with weights is real, or the modulus; absent in the others
  FftOperand dy;        // in the two gradients
  FftOperand y;         // the result: y, dh or dx. Outside the gradients it may alias an input.
  FftOperand dmodulus;  // optional in project_gradient
  FftOperand weights;   // optional in filter: y = conj(weights) * (the filter of weights * x)
  double scale;
  FftSignal signal = FftSignal::complex;
  bool conjugate = false;
  // A projection is taken from x, and its gradient from dy; dmodulus changes sign.
  bool residual = false;
  // Only for transform. Along a centred axis, point j is stored at (j + length / 2) mod length.
  bool inverse = false;
  bool centered_input = false;
  bool centered_output = false;
  // Multiplies the bins of a real signal that stand for two, which makes a transform an adjoint.
  double inner_weight = 1;

  const Operand& result() const { return y; }
  DType complex_type() const { return complex_of(x.dtype); }
  DType real_type() const { return part_of(complex_type()); }
  // The sizes of a spectrum's axes.
  Dims bins() const;
  bool sums() const;
  // How many transforms of a frame the pass takes.
  int transforms() const;
  double flops() const;
  // About the most that a back end keeps in twiddles and chirps.
  int64_t table_bytes() const;
};

Fft describe_fft(const lamina_fft_desc& desc, const Operand& x, const Operand& y);
Fft describe_filter2(const lamina_filter2_desc& desc, const Operand& x, const Operand& h,
                     const Operand& y);
Fft describe_filter2_gradient(const lamina_filter2_desc& desc, const Operand& x, const Operand& dy,
                              const Operand& dh);
// With adjoint, x is dy and y is dx.
Fft describe_rfft(const lamina_rfft_desc& desc, bool adjoint, const Operand& x, const Operand& y);
Fft describe_rfilter2(const lamina_filter2_desc& desc, const Operand& x, const Operand& h,
                      const Operand& y);
// dy and dmodulus are absent in the forward pass. In the backward pass, y is dx.
Fft describe_project_modulus2(const lamina_project_modulus2_desc& desc, const Operand& x,
                              const Operand& modulus, const Operand& dy, const Operand& y,
                              const Operand& dmodulus);

// Steps of larger plans, which have checked the types. A modulated pass has this many bins, and an
// operand with more points is cut.
Fft describe_modulated(FftPass pass, int64_t bins, const Operand& x, const Operand& factor,
                       const Operand& dy, const Operand& y);
// The terms have this shape, and y broadcasts to it. h has any real or integer type.
Fft describe_weighted_filter2(const Dims& shape, const Operand& x, const Operand& weights,
                              const Operand& h, const Operand& y);

void require_complex(const Operand& operand);
void require_frames(const Operand& operand);
// Passes if spectrum has the type of the real signal's.
void require_spectrum_type(const Operand& spectrum, const Operand& signal);
// Passes if operand's last axes, as many as given, have the sizes of model's.
void require_last_axes_of(const Operand& operand, const Operand& model, int axes);
Dims with_last(Dims shape, int64_t size);

}  // namespace lamina::ops
