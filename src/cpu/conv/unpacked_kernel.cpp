// Four rows of the filter stream past a few pixels, whose sums stay in registers. Memory is the
// limit.
#include "cpu/conv/unpacked_kernel.hpp"

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
namespace {

template <int height, int width, class T>
void dot_tile(Matrix<const T> w, int64_t columns, const ProductRow* pixels, const T* x, T* y) {
  Vec<T> sums[height][width] = {};
  for_each_vector<T>(columns, [&](int64_t column, int count) INLINE_LAMBDA {
    Vec<T> factors[width];
    UNROLL for (int j = 0; j < width; ++j) factors[j] = load(x + pixels[j].a + column, count);
    UNROLL for (int i = 0; i < height; ++i) {
      const T* const row = w.data + i * w.stride + column;
      __builtin_prefetch(row + prefetch_distance<T>);
      Vec<T> weights = load(row, count);
      keep_in_register(weights);
      UNROLL for (int j = 0; j < width; ++j) sums[i][j] += weights * factors[j];
    }
  });
  UNROLL for (int j = 0; j < width; ++j) {
    UNROLL for (int i = 0; i < height; ++i) y[pixels[j].c + i] = sum_of_lanes(sums[i][j]);
  }
}

template <int height, int width = vector_registers / 8, class T>
void dot_band(Matrix<const T> w, int64_t columns, const ProductRow* pixels, int64_t count,
              const T* x, T* y) {
  for (; count >= width; count -= width, pixels += width)
    dot_tile<height, width>(w, columns, pixels, x, y);
  if constexpr (width > 1) dot_band<height, width / 2>(w, columns, pixels, count, x, y);
}

template <class T>
void dot_rows(Matrix<const T> w, int64_t rows, int64_t columns, const ProductRow* pixels,
              int64_t count, const T* x, T* y) {
  for (; rows >= 4; rows -= 4, w.data += 4 * w.stride, y += 4)
    dot_band<4>(w, columns, pixels, count, x, y);
  for (; rows > 0; --rows, w.data += w.stride, ++y) dot_band<1>(w, columns, pixels, count, x, y);
}

}  // namespace

template <class T>
template <Isa>
UnpackedKernels<T> UnpackedKernels<T>::built_for() {
  return {cpu::dot_rows<T>};
}
LAMINA_EMIT_KERNELS(UnpackedKernels);

}  // namespace lamina::cpu
