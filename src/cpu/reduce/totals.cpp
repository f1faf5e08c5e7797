#include "cpu/reduce/totals.hpp"

#include <cmath>
#include <utility>

#include "cpu/lib/method.hpp"

namespace lamina::cpu {

using ops::Reduction;

template <class T>
Totals<T>::Totals(const ops::Reduce& problem, Isa isa)
    : reduction_(problem.reduction),
      p_(problem.p),
      parts_(problem.has_complex_terms() ? 2 : 1),
      transfer_(isa),
      totals_transfer_(isa),
      functions_(kernels_for<ElementwiseKernels<T>>(isa)),
      kernels_(kernels_for<ReduceKernels<T>>(isa)) {}

template <class T>
void Totals<T>::clear(double* totals, int64_t count) const {
  std::fill_n(totals, count * (is_scaled() ? 2 : parts_), 0.0);
}

template <class T>
void Totals<T>::include(double* totals, const Block& x, const Block& factor, bool by_rows) const {
  alignas(cache_line) T buffers[2][most_tile_parts];
  alignas(cache_line) T terms[most_tile_parts];
  const Lines lines{transfer_.input(x, buffers[0]), x.rows, x.columns, by_rows};
  if (reduction_ == Reduction::sum) return add_sums(lines, totals);
  if (reduction_ == Reduction::dot || reduction_ == Reduction::conjugate_dot) {
    const lamina_function product =
        reduction_ == Reduction::dot ? LAMINA_MULTIPLY : conjugate_multiply;
    return add_sums(mapped(product, lines, transfer_.input(factor, buffers[1]), terms), totals);
  }
  LineSet included;
  if (reduction_ == Reduction::squares) {
    included = include_plain_squares(totals, mapped(LAMINA_ABS_SQUARED, lines, {}, terms));
    if (std::cmp_equal(included.count(), lines.count())) return;
  }
  const Lines moduli = mapped(LAMINA_ABS, lines, {}, terms);
  if (is_scaled()) return include_powers(totals, moduli, included);
  if (reduction_ == Reduction::nonzeros) mapped(LAMINA_MASKED_FILL, moduli, moduli.values, terms);
  add_sums(moduli, totals);
}

// The scalar is 1.
template <class T>
auto Totals<T>::mapped(lamina_function function, Lines lines, Numbers<T> b, T* buffer) const
    -> Lines {
  const Numbers<T> result{buffer, lines.columns * parts_, parts_};
  functions_.apply(function, {lines.rows, lines.columns, {lines.values, b, {}}, result, 1, 0});
  lines.values = result;
  return lines;
}

template <class T>
void Totals<T>::add_sums(const Lines& lines, double* sums) const {
  (lines.by_rows ? kernels_.rows : kernels_.columns)
      .sum(lines.values, lines.rows, lines.columns, sums);
}

// Leaves out a line whose sum overflowed, or is so small that squares lost to underflow could
// matter.
template <class T>
auto Totals<T>::include_plain_squares(double* totals, const Lines& squares) const -> LineSet {
  constexpr double limit = sizeof(T) == 4 ? 0x1p80 : 0x1p900;
  double sums[most_results];
  std::fill_n(sums, squares.count(), 0.0);
  add_sums(squares, sums);
  LineSet included;
  for (int64_t i = 0; i < squares.count(); ++i) {
    if (!(sums[i] > 1 / limit && sums[i] < limit)) continue;
    merge_scaled(totals + 2 * i, 1, sums[i]);
    included[i] = true;
  }
  return included;
}

// Each line is divided by the modulus that outweighs the others, so that no power exceeds 1.
template <class T>
void Totals<T>::include_powers(double* totals, const Lines& moduli, const LineSet& skipped) const {
  T scales[most_results];
  double sums[most_results];
  std::fill_n(sums, moduli.count(), 0.0);
  (moduli.by_rows ? kernels_.rows : kernels_.columns)
      .extreme(moduli.values, moduli.rows, moduli.columns, p_ > 0 ? 1 : -1, scales);
  const auto is_ordinary = [](T scale) { return scale > 0 && std::isfinite(scale); };
  if (reduction_ != Reduction::extreme &&
      std::any_of(scales, scales + moduli.count(), is_ordinary)) {
    alignas(cache_line) T buffer[most_tile_parts];
    const auto spread = [&](T* values, int64_t row_stride, int64_t column_stride) {
      return transfer_.input(
          {values, dtype_of<T>, moduli.rows, moduli.columns, row_stride, column_stride}, buffer);
    };
    T exponent = static_cast<T>(p_);
    mapped(LAMINA_DIVIDE, moduli, spread(scales, moduli.by_rows, !moduli.by_rows),
           moduli.values.data);
    add_sums(mapped(LAMINA_POWER, moduli, spread(&exponent, 0, 0), moduli.values.data), sums);
  }
  for (int64_t i = 0; i < moduli.count(); ++i) {
    if (skipped[i]) continue;
    merge_scaled(totals + 2 * i, scales[i], sums[i] >= 1 && is_ordinary(scales[i]) ? sums[i] : 1);
  }
}

// A total of no elements has a sum of 0.
template <class T>
void Totals<T>::merge_scaled(double* total, double scale, double sum) const {
  if (total[1] == 0 || std::isnan(scale) || (p_ > 0 ? scale > total[0] : scale < total[0])) {
    std::swap(total[0], scale);
    std::swap(total[1], sum);
  }
  if (sum == 0 || reduction_ == Reduction::extreme) return;
  total[1] += scale == total[0] ? sum : sum * std::pow(scale / total[0], p_);
}

template <class T>
void Totals<T>::merge(double* totals, const double* others, int64_t count) const {
  if (is_scaled()) {
    for (int64_t i = 0; i < 2 * count; i += 2) merge_scaled(totals + i, others[i], others[i + 1]);
  } else {
    for (int64_t i = 0; i < count * parts_; ++i) totals[i] += others[i];
  }
}

template <class T>
void Totals<T>::write(double* totals, const Block& y, Scale scale) const {
  for (int64_t i = 0; is_scaled() && i < y.columns; ++i) {
    const double sum = totals[2 * i + 1];
    totals[i] = totals[2 * i] * (p_ == 2 ? std::sqrt(sum) : sum == 1 ? 1 : std::pow(sum, 1 / p_));
  }
  const int parts = parts_in(y.dtype);
  for (int64_t i = y.columns - 1; parts > parts_ && i >= 0; --i) {
    totals[2 * i] = totals[i];
    totals[2 * i + 1] = 0;
  }
  totals_transfer_.write({totals, 0, parts}, y, scale);
}

template class Totals<float>;
template class Totals<double>;

}  // namespace lamina::cpu
