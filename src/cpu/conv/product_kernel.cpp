// A tile of c stays in registers: 6 rows of 2 vectors with 16 registers, and 6 rows of 4 with 32.
// Each step of depth loads a row of b and broadcasts one element of a for each row. The two
// multiply-add units are the limit, as long as b comes from the first two levels of cache.
#include "cpu/conv/product_kernel.hpp"

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
namespace {

constexpr int best_vectors = vector_registers == 32 ? 4 : 2;
constexpr int most_vectors = vector_registers == 32 ? 4 : 3;
// More row pointers than this would not stay in x86's general registers.
constexpr int most_rows = 8;

constexpr int rows_for(int vectors) {
  return static_cast<int>(lesser(most_rows, vector_registers * 3 / 4 / vectors));
}

template <class T, int height, int vectors>
void multiply_tile(const Product<T>& product, const ProductRow* rows, int64_t column, int tail) {
  int64_t a_offsets[height];
  Vec<T> sums[height][vectors];
  UNROLL
  for (int i = 0; i < height; ++i) {
    a_offsets[i] = rows[i].a;
    UNROLL
    for (int v = 0; v < vectors; ++v) sums[i][v] = Vec<T>{};
    UNROLL
    for (int byte = 0; byte < vectors * vector_bytes; byte += 64) {
      __builtin_prefetch(product.c + rows[i].c + column + byte / sizeof(T));
    }
  }

  const auto& [outer, middle, inner] = product.depth;
  const int64_t a_step = inner.a_step;
  const int64_t b_step = inner.b_step;
  for (int64_t u = 0; u < outer.count; ++u) {
    const T* run_a = product.a + u * outer.a_step;
    const T* run_b = product.b + column + u * outer.b_step;
    for (int64_t runs = middle.count; runs > 0;
         --runs, run_a += middle.a_step, run_b += middle.b_step) {
      const T* a = run_a;
      const T* b = run_b;
      int64_t steps = inner.count;
      do {
        Vec<T> b_row[vectors];
        UNROLL
        for (int v = 0; v < vectors; ++v) b_row[v] = load(b + v * lanes<T>);
        UNROLL
        for (int i = 0; i < height; ++i) {
          const Vec<T> factor = splat(a[a_offsets[i]]);
          UNROLL
          for (int v = 0; v < vectors; ++v) sums[i][v] += factor * b_row[v];
        }
        a += a_step;
        b += b_step;
        keep_opaque(a);
      } while (--steps != 0);
    }
  }

  const T* const bias = product.bias;
  T* const c = product.c + column;
  const bool accumulate = product.accumulate;
  const bool rectify = product.relu;
  UNROLL
  for (int i = 0; i < height; ++i) {
    const ProductRow row = rows[i];
    UNROLL
    for (int v = 0; v < vectors; ++v) {
      const int count = v + 1 < vectors ? lanes<T> : tail;
      Vec<T> sum = sums[i][v];
      if (accumulate) sum += load(c + row.c + v * lanes<T>, count);
      if (bias != nullptr) sum += load(bias + row.bias + column + v * lanes<T>, count);
      store(c + row.c + v * lanes<T>, rectify ? relu(sum) : sum, count);
    }
  }
}

template <class T, int vectors, int... height>
void multiply_panel(const Product<T>& product, int64_t column, int tail,
                    std::integer_sequence<int, height...>) {
  using Tile = void (*)(const Product<T>&, const ProductRow*, int64_t, int);
  static constexpr Tile tiles[] = {multiply_tile<T, height + 1, vectors>...};
  constexpr int64_t full = sizeof...(height);
  for (int64_t row = 0; row < product.row_count;) {
    // The last two tiles share their rows evenly, since a low one would wait on its own sums.
    const int64_t left = product.row_count - row;
    const int64_t rows = left <= full ? left : left < 2 * full ? (left + 1) / 2 : full;
    tiles[rows - 1](product, product.rows + row, column, tail);
    row += rows;
  }
}

template <class T, int vectors = most_vectors>
void multiply_columns(const Product<T>& product, int64_t column, int64_t count) {
  if constexpr (vectors > 1) {
    if (count <= (vectors - 1) * lanes<T>)
      return multiply_columns<T, vectors - 1>(product, column, count);
  }
  multiply_panel<T, vectors>(product, column, static_cast<int>(count - (vectors - 1) * lanes<T>),
                             std::make_integer_sequence<int, rows_for(vectors)>{});
}

// Makes the innermost loop as long as the strides allow. An empty nest ends up with no outer steps.
void merge_loops(DepthLoop (&depth)[3]) {
  const auto absorb = [](DepthLoop& inner, DepthLoop& outer) {
    if (inner.count == 1) {
      inner = outer;
    } else if (outer.a_step == inner.count * inner.a_step &&
               outer.b_step == inner.count * inner.b_step) {
      inner.count *= outer.count;
    } else {
      return;
    }
    outer.count = 1;
  };
  absorb(depth[2], depth[1]);
  absorb(depth[1], depth[0]);
  absorb(depth[2], depth[1]);
  if (depth[2].count <= 0) depth[0].count = 0;
}

template <class T>
void multiply(const Product<T>& given) {
  Product<T> product = given;
  merge_loops(product.depth);
  for (int64_t column = 0; column < product.columns;) {
    const int64_t left = product.columns - column;
    const int64_t count = left <= most_vectors * lanes<T> ? left : best_vectors * lanes<T>;
    multiply_columns(product, column, count);
    column += count;
  }
}

}  // namespace

template <class T>
template <Isa>
ProductKernels<T> ProductKernels<T>::built_for() {
  return {cpu::multiply<T>, best_vectors * lanes<T>, most_vectors * lanes<T>};
}
LAMINA_EMIT_KERNELS(ProductKernels);

}  // namespace lamina::cpu
