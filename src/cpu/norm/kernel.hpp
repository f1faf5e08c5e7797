#pragma once

#include "cpu/simd/views.hpp"
#include "ops/activation.hpp"

namespace lamina::cpu {

// Absent matrices are null.
template <class T>
struct NormBlock {
  int64_t rows, columns;
  Matrix<T> x{}, dy{}, residual{};
};

// An array with an element for each column or each row of a block, or one for all of it.
enum class Per { column, row, block };
template <class T>
struct Term {
  const T* data = nullptr;
  Per per = Per::block;
};

// The line (x - centre) * slope * factor + offset + residual. factor may be null.
template <class T>
struct NormLine {
  Term<T> centre{}, slope{}, offset{};
  const T* factor = nullptr;  // for each column
};

template <class T>
struct NormKernels {
  // With e for dy, or without one for x - centre: first = sum of e, and second = sum of
  // e * (x - centre). They have as many elements as centre.
  void (*sum)(const NormBlock<T>&, Term<T> centre, T* first, T* second);
  // With s = (x - centre) * slope, whose terms go by rows: sets first and second, for each row, to
  // the sums of dy * factor and of that times s, and adds dy and dy * s to each column's dbias and
  // dscale.
  void (*sum_both_ways)(const NormBlock<T>&, const NormLine<T>&, T* first, T* second, T* dbias,
                        T* dscale);
  // result = activation(line)
  void (*normalise)(const NormBlock<T>&, const NormLine<T>&, const ops::Activation&,
                    Matrix<T> result);
  // result = dy * activation'(line). A line with no terms is x.
  void (*gate)(const NormBlock<T>&, const NormLine<T>&, const ops::Activation&, Matrix<T> result);
  // result = dy * gain * factor + (x - centre) * slope + offset, or without an x the first term.
  void (*differentiate)(const NormBlock<T>&, const NormLine<T>&, Term<T> gain, Matrix<T> result);
  // From the activation's inputs to a byte of gates for each eight, and back to inputs that have
  // the same gates.
  void (*pack_gates)(const T* inputs, int64_t bytes, const ops::Activation&, T* packed);
  void (*unpack_gates)(const T* packed, int64_t bytes, T* inputs);

  template <Isa>
  static NormKernels built_for();
};

}  // namespace lamina::cpu
