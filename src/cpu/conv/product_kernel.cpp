// A tile of c stays in registers: 6 rows of 2 vectors with 16 registers, and 6 rows of 4 with 32.
// Each step of the reduction loads a row of b and broadcasts one element of a for each row. The two
// multiply-add units are the limit, as long as b comes from the first two levels of cache.
#include "cpu/conv/product_kernel.hpp"

#include "cpu/conv/merge_loops.hpp"
#include "cpu/conv/product_ending.hpp"

namespace lamina::cpu {
namespace {

constexpr int best_vectors = vector_registers == 32 ? 4 : 2;
constexpr int most_vectors = vector_registers == 32 ? 4 : 3;
// More row pointers than this would not stay in x86's general registers.
constexpr int most_rows = 8;

constexpr int rows_for(int vectors) {
  return static_cast<int>(lesser(most_rows, vector_registers * 3 / 4 / vectors));
}

// Spreads the upcoming memory over the product's steps, up to a cache line for each.
class Prefetcher {
 public:
  Prefetcher(const Upcoming (&upcoming)[3], const void* harmless, int64_t steps)
      : next_(upcoming), last_(upcoming + 3), harmless_(reinterpret_cast<uintptr_t>(harmless)) {
    int64_t bytes = 0;
    for (const Upcoming& part : upcoming) bytes += part.bytes;
    // A little faster, since each part runs over until a tile ends.
    if (bytes > 0) pace_ = lesser(64, 1 + (bytes + bytes / 8) / greater(steps, 1));
  }

  void start_tile() {
    if (cursor < end_) return;
    while (next_ != last_ && next_->bytes == 0) ++next_;
    const bool more = next_ != last_;
    cursor = more ? reinterpret_cast<uintptr_t>(next_->data) : harmless_;
    end_ = more ? cursor + next_++->bytes : 0;
    step = more ? pace_ : 1;
  }

  // Advances with each step of the reduction, and so doubles as the loop's counter.
  uintptr_t cursor = 0;
  int64_t step = 1;

 private:
  const Upcoming* next_;
  const Upcoming* last_;
  uintptr_t harmless_;
  uintptr_t end_ = 0;
  int64_t pace_ = 1;
};

// Some columns of a product.
template <class T>
struct Strip {
  const Product<T>& product;
  int64_t column;
  int tail;  // the lanes used in the last vector
  Prefetcher& prefetcher;
};

// With pairs, each word of a and b holds two bfloat16 numbers, and both products are added.
template <bool pairs, class T>
ALWAYS_INLINE void add_product(Vec<T>& sum, T a, Vec<T> b) {
  if constexpr (pairs) {
    const Vec<uint32_t> words = Vec<uint32_t>{} + bits_as<uint32_t>(a);
    Vec<T> own = sum;  // g++ keeps a whole array in memory if an operand of asm is part of it
    asm("vdpbf16ps %2, %1, %0" : "+v"(own) : "v"(words), "v"(b));
    sum = own;
  } else {
    sum += splat(a) * b;
  }
}

template <bool pairs, class T, int height, int vectors>
ALWAYS_INLINE void add_products(const Strip<T>& strip, const ProductRow* rows,
                                Vec<T> (&sums)[height][vectors]) {
  int64_t a_offsets[height];
  UNROLL for (int i = 0; i < height; ++i) a_offsets[i] = rows[i].a;
  const auto& [outer, middle, inner] = strip.product.reduction;
  const int64_t a_step = inner.a_step;
  const int64_t b_step = inner.b_step;
  strip.prefetcher.start_tile();
  const int64_t prefetch_step = strip.prefetcher.step;
  uintptr_t prefetch = strip.prefetcher.cursor;

  for (int64_t u = 0; u < outer.count; ++u) {
    for (int64_t run = 0; run < middle.count; ++run) {
      const T* a = strip.product.a + u * outer.a_step + run * middle.a_step;
      const T* b = strip.product.b + strip.column + u * outer.b_step + run * middle.b_step;
      const uintptr_t end = prefetch + inner.count * prefetch_step;
      do {
        Vec<T> b_row[vectors];
        UNROLL for (int v = 0; v < vectors; ++v) b_row[v] = load(b + v * lanes<T>);
        UNROLL for (int i = 0; i < height; ++i) {
          const void* word = a + a_offsets[i];  // a pair need not have the alignment of a T
          T factor;
          __builtin_memcpy(&factor, word, sizeof factor);
          UNROLL for (int v = 0; v < vectors; ++v) add_product<pairs>(sums[i][v], factor, b_row[v]);
        }
        __builtin_prefetch(reinterpret_cast<const void*>(prefetch), 0, 2);
        a += a_step;
        b += b_step;
        keep_opaque(a);
      } while ((prefetch += prefetch_step) != end);
    }
  }
  strip.prefetcher.cursor = prefetch;
}

// Asks for a tile that will be read or written, so that it arrives while the sums are made.
template <int height, int columns, class Stored>
ALWAYS_INLINE void fetch_tile(const Stored* from, int64_t column, const ProductRow* rows,
                              int64_t ProductRow::*offset) {
  if (from == nullptr) return;
  _Pragma("GCC unroll 2") for (int i = 0; i < height; ++i) {
    UNROLL for (int j = 0; j < columns; j += 64 / sizeof(Stored))
        __builtin_prefetch(from + column + rows[i].*offset + j);
  }
}

// Finishes a row whose last vector is not full, where no instruction moves part of one.
template <class T>
[[gnu::noinline]] void finish_ragged_row(const Strip<T>& strip, const ProductRow& row,
                                         const Vec<T>* sums, int vectors) {
  for (int v = 0; v < vectors; ++v) {
    store_sum<false>(strip.product, row, strip.column + v * lanes<T>, sums[v],
                     v + 1 < vectors ? lanes<T> : strip.tail);
  }
}

template <bool pairs, class T, int height, int vectors>
void multiply_tiles(const Strip<T>& strip, const ProductRow* rows, int64_t tiles) {
  const Product<T>& product = strip.product;
  const ProductEnding<T>& ending = product.ending;
  for (; tiles > 0; --tiles, rows += height) {
    Vec<T> sums[height][vectors];
    const auto for_each_sum = [&](const auto& body) INLINE_LAMBDA {
      UNROLL for (int i = 0; i < height; ++i) {
        const ProductRow row = rows[i];
        UNROLL for (int v = 0; v < vectors; ++v) body(sums[i][v], row, v * lanes<T>);
      }
    };
    for_each_sum([](Vec<T>& sum, const ProductRow&, int) INLINE_LAMBDA { sum = Vec<T>{}; });
    const auto fetch = [&](const auto* from, int64_t ProductRow::*offset) INLINE_LAMBDA {
      fetch_tile<height, vectors * lanes<T>>(from, strip.column, rows, offset);
    };
    if (!pairs || ending.rounded == nullptr || product.accumulate) fetch(product.c, &ProductRow::c);
    fetch(ending.addend, &ProductRow::addend);
    if constexpr (pairs) {
      fetch(ending.rounded_addend, &ProductRow::addend);
      fetch(ending.rounded, &ProductRow::addend);
    }
    for (const T* other : product.alongside) fetch(other, &ProductRow::c);
    add_products<pairs, T, height, vectors>(strip, rows, sums);

    if (!has_masked_moves<T, lanes<T>> && strip.tail != lanes<T>) {
      Vec<T> spilled[height * vectors];
      Vec<T>* next = spilled;
      for_each_sum([&](Vec<T> sum, const ProductRow&, int) INLINE_LAMBDA { *next++ = sum; });
      for (int i = 0; i < height; ++i)
        finish_ragged_row(strip, rows[i], spilled + i * vectors, vectors);
      continue;
    }
    const int tail = has_masked_moves<T, lanes<T>> ? strip.tail : lanes<T>;
    store_sums<pairs>(product, [&, first = strip.column](const auto& body) INLINE_LAMBDA {
      for_each_sum([&](Vec<T>& sum, const ProductRow& row, int lane) INLINE_LAMBDA {
        body(sum, row, first + lane, lane < (vectors - 1) * lanes<T> ? lanes<T> : tail);
      });
    });
  }
}

template <bool pairs, class T, int vectors, int... height>
void multiply_strip(const Strip<T>& strip, std::integer_sequence<int, height...>) {
  using Tiles = void (*)(const Strip<T>&, const ProductRow*, int64_t);
  static constexpr Tiles of_height[] = {multiply_tiles<pairs, T, height + 1, vectors>...};
  constexpr int64_t full = sizeof...(height);
  const ProductRow* rows = strip.product.rows;
  const int64_t count = strip.product.row_count;
  // The last two tiles share their rows evenly, since a low one would wait on its own sums.
  const int64_t rest = count % full == 0 || count < full ? count % full : count % full + full;
  const int64_t last = rest > full ? rest / 2 : rest;
  if (count > rest) of_height[full - 1](strip, rows, (count - rest) / full);
  if (rest > last) of_height[rest - last - 1](strip, rows + count - rest, 1);
  if (last > 0) of_height[last - 1](strip, rows + count - last, 1);
}

template <bool pairs, class T, int vectors = most_vectors>
void multiply_columns(Strip<T> strip, int64_t count) {
  if constexpr (vectors > 1) {
    if (count <= (vectors - 1) * lanes<T>)
      return multiply_columns<pairs, T, vectors - 1>(strip, count);
  }
  strip.tail = static_cast<int>(count - (vectors - 1) * lanes<T>);
  multiply_strip<pairs, T, vectors>(strip, std::make_integer_sequence<int, rows_for(vectors)>{});
}

template <class T>
int64_t steps_of(const Product<T>& product) {
  constexpr int64_t tile_rows = rows_for(best_vectors);
  constexpr int64_t tile_columns = best_vectors * lanes<T>;
  int64_t steps =
      (product.row_count + tile_rows - 1) / tile_rows * greater(1, product.columns / tile_columns);
  for (const ReductionLoop& loop : product.reduction) steps *= loop.count;
  return steps;
}

template <bool pairs, class T>
void multiply(const Product<T>& given) {
  Product<T> product = given;
  merge_loops(product.reduction);
  Prefetcher prefetcher(product.upcoming, product.b, steps_of(product));
  for (int64_t column = 0; column < product.columns;) {
    const int64_t left = product.columns - column;
    const int64_t count = left <= most_vectors * lanes<T> ? left : best_vectors * lanes<T>;
    multiply_columns<pairs, T>({product, column, 0, prefetcher}, count);
    column += count;
  }
}

}  // namespace

template <class T>
template <Isa>
ProductKernels<T> ProductKernels<T>::built_for() {
  ProductKernels kernels{cpu::multiply<false, T>, nullptr, best_vectors * lanes<T>,
                         most_vectors * lanes<T>};
  if constexpr (vector_bytes == 64 && std::is_same_v<T, float>)
    kernels.multiply_pairs = cpu::multiply<true, T>;
  return kernels;
}
LAMINA_EMIT_KERNELS(ProductKernels);

}  // namespace lamina::cpu
