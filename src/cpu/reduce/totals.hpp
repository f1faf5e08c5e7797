// The running totals of a strip of results, in at most two doubles for each. The element-wise
// kernels turn a tile into terms, which the reducing kernels then find in the first-level cache.
#pragma once

#include <bitset>

#include "cpu/elementwise/kernel.hpp"
#include "cpu/lib/number_transfer.hpp"
#include "cpu/reduce/kernel.hpp"
#include "ops/reduce.hpp"

namespace lamina::cpu {

template <class T>
class Totals {
 public:
  static constexpr int64_t most_results = 512;
  static constexpr int64_t most_tile_parts = 4096;

  Totals(const ops::Reduce& problem, Isa isa);

  void clear(double* totals, int64_t count) const;
  // The tile has a row or a column for each total.
  void include(double* totals, const Block& x, const Block& factor, bool by_rows) const;
  void merge(double* totals, const double* others, int64_t count) const;
  // Uses the totals up.
  void write(double* totals, const Block& y, Scale scale) const;

 private:
  // Values in cache, and which way they are reduced.
  struct Lines {
    Numbers<T> values;
    int64_t rows, columns;
    bool by_rows;

    int64_t count() const { return by_rows ? rows : columns; }
  };
  using LineSet = std::bitset<most_results>;

  // Whether a total is a scale and a sum of powers relative to it, rather than a plain sum.
  bool is_scaled() const { return reduction_ >= ops::Reduction::squares; }
  Lines mapped(lamina_function function, Lines lines, Numbers<T> b, T* buffer) const;
  void add_sums(const Lines& lines, double* sums) const;
  LineSet include_plain_squares(double* totals, const Lines& squares) const;
  void include_powers(double* totals, const Lines& moduli, const LineSet& skipped) const;
  void merge_scaled(double* total, double scale, double sum) const;

  ops::Reduction reduction_;
  double p_;
  int parts_;  // of a term
  NumberTransfer<T> transfer_;
  NumberTransfer<double> totals_transfer_;
  ElementwiseKernels<T> functions_;
  ReduceKernels<T> kernels_;
};

}  // namespace lamina::cpu
