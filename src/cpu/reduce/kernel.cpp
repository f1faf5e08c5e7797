// Four running sums hide the latency of addition. Memory bandwidth is the limit.
#include "cpu/reduce/kernel.hpp"

#include "cpu/simd/transpose.hpp"

namespace lamina::cpu {
namespace {

// Sums vectors of count elements that lie step apart, and fetches those that lie further ahead.
template <class T>
ALWAYS_INLINE Vec<T> sum_vectors(const T* x, int64_t step, int64_t vectors, int count,
                                 int64_t ahead) {
  Vec<T> sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= vectors; i += 4) {
    UNROLL
    for (int j = 0; j < 4; ++j) {
      __builtin_prefetch(x + (i + j) * step + ahead, 0, 2);
      sums[j] += load(x + (i + j) * step, count);
    }
  }
  for (; i < vectors; ++i) sums[0] += load(x + i * step, count);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class T>
void sum_each_row(Numbers<T> x, int64_t rows, int64_t columns, double* totals) {
  columns *= x.parts;
  const int tail = static_cast<int>(columns % lanes<T>);
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = x.data + row * x.stride;
    Vec<T> sum = sum_vectors(values, lanes<T>, columns / lanes<T>, lanes<T>, prefetch_distance<T>);
    if (tail > 0) sum += load(values + columns - tail, tail);
    if (x.parts == 1) {
      totals[row] += sum_of_lanes(sum);
    } else {
      totals[2 * row] += sum_of_lanes(alternate_lanes<0>(sum, Vec<T>{}));
      totals[2 * row + 1] += sum_of_lanes(alternate_lanes<1>(sum, Vec<T>{}));
    }
  }
}

template <class T>
void sum_each_column(Numbers<T> x, int64_t rows, int64_t columns, double* totals) {
  for_each_vector<T>(columns * x.parts, [&](int64_t i, int count) INLINE_LAMBDA {
    const auto sums =
        convert<double>(sum_vectors(x.data + i, x.stride, rows, count, rows * x.stride));
    store(totals + i, load<double, lanes<T>>(totals + i, count) + sums, count);
  });
}

template <class V>
ALWAYS_INLINE V larger_or_nan(V a, V b) {
  return ((b > a) | (b != b)) ? b : a;
}

template <class T>
void extreme_of_each_row(Numbers<T> x, int64_t rows, int64_t columns, T sign, T* extremes) {
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = x.data + row * x.stride;
    Vec<T> best = splat(sign * values[0]);
    for_each_vector<T>(columns, [&](int64_t i, int count) INLINE_LAMBDA {
      const Vec<T> value = sign * load(values + i, count);
      best = larger_or_nan(best, count == lanes<T> ? value : first_lanes<T>(count) ? value : best);
    });
    T extreme = best[0];
    for (int i = 1; i < lanes<T>; ++i) extreme = larger_or_nan<T>(extreme, best[i]);
    extremes[row] = sign * extreme;
  }
}

template <class T>
void extreme_of_each_column(Numbers<T> x, int64_t rows, int64_t columns, T sign, T* extremes) {
  for_each_vector<T>(columns, [&](int64_t i, int count) INLINE_LAMBDA {
    Vec<T> best = sign * load(x.data + i, count);
    for (int64_t row = 1; row < rows; ++row) {
      best = larger_or_nan(best, sign * load(x.data + row * x.stride + i, count));
    }
    store(extremes + i, sign * best, count);
  });
}

}  // namespace

template <class T>
template <Isa>
ReduceKernels<T> ReduceKernels<T>::built_for() {
  return {{sum_each_row<T>, extreme_of_each_row<T>},
          {sum_each_column<T>, extreme_of_each_column<T>}};
}
LAMINA_EMIT_KERNELS(ReduceKernels);

}  // namespace lamina::cpu
