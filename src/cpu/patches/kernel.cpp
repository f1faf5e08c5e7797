// Complex numbers stay interleaved, so a product takes three shuffles within 16 bytes. Rows that
// are not contiguous go an element at a time. Memory is the limit.
#include "cpu/patches/kernel.hpp"

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t rows_ahead = 3;

// signs alternates between -1 and 1, or the reverse to conjugate a.
template <class T, int... lane>
ALWAYS_INLINE Vec<T> complex_product(Vec<T> a, Vec<T> b, Vec<T> signs,
                                     std::integer_sequence<int, lane...>) {
  return __builtin_shufflevector(a, a, (lane & ~1)...) * b +
         __builtin_shufflevector(a, a, (lane | 1)...) * signs *
             __builtin_shufflevector(b, b, (lane ^ 1)...);
}

template <class T>
void add_products(PatchRows<T> a, PatchRows<T> b, int parts, bool conjugate_a, int64_t rows,
                  int64_t columns, T* to, int64_t stride) {
  Vec<T> signs{};
  for (int lane = 0; lane < lanes<T>; ++lane) signs[lane] = (lane % 2 == 0) == conjugate_a ? 1 : -1;
  const auto add = [&](const T* from_a, const T* from_b, T* sums, int count) INLINE_LAMBDA {
    const Vec<T> x = load(from_a, count), y = load(from_b, count);
    const Vec<T> product =
        parts == 1 ? x * y
                   : complex_product<T>(x, y, signs, std::make_integer_sequence<int, lanes<T>>{});
    store(sums, load(sums, count) + product, count);
  };
  for (int64_t row = 0; row < rows; ++row, to += stride) {
    const T* from_a = a.data + parts * row * a.row_stride;
    const T* from_b = b.data + parts * row * b.row_stride;
    if (a.column_stride == 1 && b.column_stride == 1) {
      for_each_vector<T>(parts * columns, [&](int64_t i, int count) INLINE_LAMBDA {
        // The rows of a patch are too short for the processor to see them coming.
        __builtin_prefetch(from_a + i + rows_ahead * parts * a.row_stride);
        __builtin_prefetch(from_b + i + rows_ahead * parts * b.row_stride);
        add(from_a + i, from_b + i, to + i, count);
      });
      continue;
    }
    for (int64_t i = 0; i < parts * columns; i += parts) {
      add(from_a + i * a.column_stride, from_b + i * b.column_stride, to + i, parts);
    }
  }
}

}  // namespace

template <class T>
template <Isa>
PatchKernels<T> PatchKernels<T>::built_for() {
  return {cpu::add_products<T>};
}
LAMINA_EMIT_KERNELS(PatchKernels);

}  // namespace lamina::cpu
