// A strip holds as many lines as a vector has lanes. Each of its slots is one point of all those
// lines: a vector of real parts, then one of imaginary parts.
//
// `slots` lists the slot of each point. Digit reversal, shifts and the inverse transform's change
// of sign are all in those lists, so none of them costs a pass.
#pragma once

#include "cpu/simd/isa.hpp"

namespace lamina::cpu {

// The part of a tensor that a strip holds. Strides count its elements, complex or real.
template <class T>
struct Lines {
  T* data;
  int64_t points, point_stride;
  int count;  // from 1 to the number of lanes
  int64_t line_stride;
};

template <class T>
struct RealLine {
  int64_t length;
  const T* mirror_roots;  // for an even length
  T inner_weight;
  bool twins;  // a second line is in the imaginary parts, and has its bin k in slot length - k
};

template <class T>
struct StripKernels {
  void (*read)(const Lines<T>& from, const int32_t* slots, T* strip);
  void (*write)(const T* strip, const int32_t* slots, const Lines<T>& to, T alpha, T beta);
  // Point j is the real part of slot j.
  void (*read_real)(const Lines<T>& from, T* strip);
  void (*write_real)(const T* strip, const Lines<T>& to, T alpha);

  // Between a strip and a matrix of reals, which has a column for each lane. With pairs, two of its
  // rows make a point. If there are weights, they multiply the points of the strip that is made,
  // and their conjugates those of the one that is read.
  void (*from_reals)(const T* reals, bool pairs, const T* weights, int64_t points,
                     const int32_t* slots, T* strip);
  void (*to_reals)(const T* strip, bool pairs, const T* weights, int64_t points, T* reals);
  // Between the transform that a real line takes, and its bins 0 to length / 2.
  void (*to_bins)(const RealLine<T>& line, T* strip);
  void (*from_bins)(const RealLine<T>& line, const T* bins, const int32_t* slots, T* strip);

  // The others take slot j of their inputs to slots[j] of `to`, or to slot j if slots is null.
  void (*multiply)(const T* a, const T* b, bool conjugate_b, int64_t points, const int32_t* slots,
                   T* to);
  // weights holds a complex number for each point.
  void (*weigh)(const T* a, const T* weights, int64_t points, const int32_t* slots, T* to);
  void (*project)(const T* x, const T* modulus, bool residual, int64_t points, const int32_t* slots,
                  T* to);
  // Replaces modulus with its gradient.
  void (*project_gradient)(const T* x, const T* dy, T* modulus, bool residual, int64_t points,
                           const int32_t* slots, T* to);

  template <Isa>
  static StripKernels built_for();
};

}  // namespace lamina::cpu
