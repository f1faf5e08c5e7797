// Four running sums hide the latency of addition. Memory bandwidth is the limit.
#include "cpu/reduce/kernel.hpp"

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
namespace {

// Sums vectors of count elements that lie step apart.
template <class T>
ALWAYS_INLINE Vec<T> sum_vectors(const T* x, int64_t step, int64_t vectors, int count) {
  Vec<T> sums[4] = {};
  int64_t i = 0;
  for (; i + 4 <= vectors; i += 4) {
    UNROLL
    for (int j = 0; j < 4; ++j) sums[j] += load(x + (i + j) * step, count);
  }
  for (; i < vectors; ++i) sums[0] += load(x + i * step, count);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

template <class T>
void sum_each_row(Matrix<T> x, int64_t rows, int64_t columns, double* totals) {
  const int tail = static_cast<int>(columns % lanes<T>);
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = x.data + row * x.stride;
    Vec<T> sum = sum_vectors(values, lanes<T>, columns / lanes<T>, lanes<T>);
    if (tail > 0) sum += load(values + columns - tail, tail);
    totals[row] += sum_of_lanes(sum);
  }
}

template <class T>
void sum_each_column(Matrix<T> x, int64_t rows, int64_t columns, double* totals) {
  for_each_vector<T>(columns, [&](int64_t i, int count) INLINE_LAMBDA {
    const auto sums = convert<double>(sum_vectors(x.data + i, x.stride, rows, count));
    store(totals + i, load<double, lanes<T>>(totals + i, count) + sums, count);
  });
}

}  // namespace

template <class T>
template <Isa>
ReduceKernels<T> ReduceKernels<T>::built_for() {
  return {cpu::sum_each_row<T>, cpu::sum_each_column<T>};
}
LAMINA_EMIT_KERNELS(ReduceKernels);

}  // namespace lamina::cpu
