// A tile is 6 or 8 rows of one or two vectors, and each step broadcasts one factor for each row.
// With one vector of samples a weight costs about 0.6 cycles, so the filter's way from memory is
// the limit, and each step prefetches a piece of the next rows. With two it is the multiply-adds.
#include "cpu/conv/local_kernel.hpp"

#include "cpu/simd/transpose.hpp"

namespace lamina::cpu {
namespace {

template <int vectors>
constexpr int best_height = vectors == 1 || vector_registers == 32 ? 8 : 6;

// Calls body<height>(first) on tiles that cover count rows: the highest, and then powers of two.
template <int height, class Body>
ALWAYS_INLINE void for_each_tile(int64_t count, const Body& body, int64_t first = 0) {
  for (; first + height <= count; first += height) body.template operator()<height>(first);
  if constexpr (height > 1) for_each_tile<(height > 4 ? 4 : height / 2)>(count, body, first);
}

// Spreads the upcoming bytes over a number of calls.
class LinePrefetcher {
 public:
  LinePrefetcher(Upcoming upcoming, int64_t calls)
      : next_(static_cast<const char*>(upcoming.data)),
        step_((upcoming.bytes + calls - 1) / calls) {}

  ALWAYS_INLINE void operator()() {
    __builtin_prefetch(next_, 0, 2);
    next_ += step_;
  }

 private:
  const char* next_;
  int64_t step_;
};

// sums[i] += factors[i * stride] * row
template <class T, int height, int vectors>
ALWAYS_INLINE void add_products(Vec<T> (&sums)[height][vectors], const T* factors, int64_t stride,
                                const T* row) {
  Vec<T> values[vectors];
  UNROLL for (int v = 0; v < vectors; ++v) values[v] = load(row + v * lanes<T>);
  UNROLL for (int i = 0; i < height; ++i) {
    const Vec<T> factor = splat(factors[i * stride]);
    UNROLL for (int v = 0; v < vectors; ++v) sums[i][v] += factor * values[v];
  }
}

// Tiles are channels of y, and steps run along the filter's rows.
template <class T, int vectors>
void add_to_y(const LocalRows<T>& shared) {
  const LocalRows<T> job = shared;
  constexpr int best = best_height<vectors>;
  LinePrefetcher prefetch(job.upcoming, (job.rows + best - 1) / best * job.reduction);
  for_each_tile<best>(job.rows, [&]<int height>(int64_t first) INLINE_LAMBDA {
    Vec<T> sums[height][vectors] = {};
    const T* weights = job.filter.data + first * job.filter.stride;
    for (const int64_t* offset = job.offsets; offset != job.offsets + job.reduction; ++offset) {
      add_products<T>(sums, weights, job.filter.stride, job.x + *offset);
      weights += job.filter.step;
      keep_opaque(weights);
      prefetch();
    }
    UNROLL for (int i = 0; i < height; ++i) {
      UNROLL for (int v = 0; v < vectors; ++v) {
        T* to = job.y.data + (first + i) * job.y.stride + v * lanes<T>;
        store(to, load(to) + sums[i][v]);
      }
    }
  });
}

// Tiles are columns of the filter, and steps run down its rows.
template <class T, int vectors>
void add_to_x(const LocalRows<T>& shared) {
  const LocalRows<T> job = shared;
  constexpr int best = best_height<vectors>;
  LinePrefetcher prefetch(job.upcoming, (job.reduction + best - 1) / best * job.rows);
  const T* const y_end = job.y.data + job.rows * job.y.stride;
  for_each_tile<best>(job.reduction, [&]<int height>(int64_t first) INLINE_LAMBDA {
    Vec<T> sums[height][vectors] = {};
    const T* weights = job.filter.data + first * job.filter.step;
    for (const T* y = job.y.data; y != y_end; y += job.y.stride, weights += job.filter.stride) {
      add_products<T>(sums, weights, job.filter.step, y);
      keep_opaque(weights);
      prefetch();
    }
    UNROLL for (int i = 0; i < height; ++i) {
      T* to = job.x + job.offsets[first + i];
      UNROLL for (int v = 0; v < vectors; ++v)
          store(to + v * lanes<T>, load(to + v * lanes<T>) + sums[i][v]);
    }
  });
}

template <class T>
constexpr int strip_width = local_strip_vectors* lanes<T>;

// Turns what a strip of weights meets, so that each sample has a row.
template <class T>
ALWAYS_INLINE void gather_strip(const LocalRows<T>& job, const int64_t* offsets) {
  for (int64_t sample = 0; sample < job.samples; sample += lanes<T>) {
    NO_UNROLL for (int column = 0; column < strip_width<T>; column += lanes<T>) {
      Vec<T> square[lanes<T>];
      UNROLL for (int i = 0; i < lanes<T>; ++i) square[i] =
          load(job.x + sample + offsets[column + i]);
      transpose(square);
      UNROLL for (int i = 0; i < lanes<T>; ++i)
          store(job.strip + (sample + i) * strip_width<T> + column, square[i]);
    }
  }
}

// Tiles are parts of the gradient, with its rows along the lanes, and steps run over the samples.
template <class T>
void filter_gradient(const LocalRows<T>& shared) {
  const LocalRows<T> job = shared;
  constexpr int vectors = local_strip_vectors;
  constexpr int64_t width = strip_width<T>;
  constexpr int lines = static_cast<int>(greater(1, vectors * vector_bytes / 64));
  LinePrefetcher prefetch(job.upcoming, (job.reduction + width - 1) / width * job.rows * lines);
  for (int64_t next = 0; next < job.reduction; next += width) {
    // A last strip overlaps the one before it, which is faster than masking it.
    const int64_t column = lesser(next, job.reduction - width);
    gather_strip(job, job.offsets + column);
    for_each_tile<best_height<vectors>>(job.rows, [&]<int height>(int64_t first) INLINE_LAMBDA {
      Vec<T> sums[height][vectors] = {};
      const T* y = job.y.data + first * job.y.stride;
      for (const T* row = job.strip; row != job.strip + job.samples * width; row += width) {
        add_products<T>(sums, y++, job.y.stride, row);
        keep_opaque(y);
      }
      T* to = job.filter.data + first * job.filter.stride + column;
      UNROLL for (int i = 0; i < height; ++i, to += job.filter.stride) {
        UNROLL for (int v = 0; v < vectors; ++v) store(to + v * lanes<T>, sums[i][v]);
        UNROLL for (int line = 0; line < lines; ++line) prefetch();
      }
    });
  }
}

template <class T, auto one_vector, auto two_vectors>
void by_samples(const LocalRows<T>& job) {
  (job.samples <= lanes<T> ? one_vector : two_vectors)(job);
}

}  // namespace

template <class T>
template <Isa>
LocalKernels<T> LocalKernels<T>::built_for() {
  return {by_samples<T, cpu::add_to_y<T, 1>, cpu::add_to_y<T, 2>>,
          by_samples<T, cpu::add_to_x<T, 1>, cpu::add_to_x<T, 2>>, cpu::filter_gradient<T>};
}
LAMINA_EMIT_KERNELS(LocalKernels);

}  // namespace lamina::cpu
