#pragma once

#include "cpu/simd/numbers.hpp"
#include "ops/activation.hpp"

namespace lamina::cpu {

// A block's arrays of terms have an element for each column or each row, or one for all of it.
enum class Per { column, row, block };

// The activation takes z = (x - centre) * gain + bias + residual, and g is dy * activation'(z).
// Only normalise takes a residual. Whatever is absent is null.
template <class T>
struct NormBlock {
  int64_t rows = 0, columns = 0;
  Per per = Per::block;
  const T *centre = nullptr, *gain = nullptr, *bias = nullptr;
  // In layer and RMS norm, gain is multiplied by this. It and bias then go by columns, the other
  // terms by rows, and there is no activation.
  const T* factor = nullptr;
  ops::Activation activation{};
  Numbers<T> x{}, dy{}, residual{};
};

template <class T>
struct NormKernels {
  // The first x of as many rows or columns as have terms of their own.
  void (*first_values)(const NormBlock<T>&, int64_t count, T* values);
  // With e for g, or without a dy for x - centre: first = sum of e, and second = sum of
  // e * (x - centre). They have as many elements as centre.
  void (*sum)(const NormBlock<T>&, T* first, T* second);
  // result = activation(z)
  void (*normalise)(const NormBlock<T>&, Numbers<T> result);
  // result = g * gain + (x - centre) * slope + offset, or without a slope the first term.
  void (*differentiate)(const NormBlock<T>&, const T* slope, const T* offset, Numbers<T> result);

  // Each row's mean, or 0 unless centred, and 1 / sqrt(variance + epsilon).
  void (*measure_rows)(const NormBlock<T>&, bool centred, T epsilon, T* mean, T* inverse_std);
  // With s = (x - centre) * gain, less the factor: sets first and second, for each row, to the sums
  // of dy * factor and of that times s, and adds dy and dy * s to each column's dbias and dscale.
  void (*sum_both_ways)(const NormBlock<T>&, T* first, T* second, T* dbias, T* dscale);

  // From the activation's inputs to a byte of gates for each eight, and back to inputs that have
  // the same gates.
  void (*pack_gates)(const T* inputs, int64_t bytes, lamina_function activation, T* packed);
  void (*unpack_gates)(const T* packed, int64_t bytes, T* inputs);

  template <Isa>
  static NormKernels built_for();
};

}  // namespace lamina::cpu
