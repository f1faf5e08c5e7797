// One sweep writes a window sum's terms between margins of zeros, and the next adds shifted loads
// of them, so both layouts share the code. The sweep that takes the power prefetches the next
// block, so that arithmetic and memory, which cost about the same, overlap.
#include "cpu/lrn/kernel.hpp"

#include "cpu/simd/math.hpp"

namespace lamina::cpu {
namespace {

// n neighbouring vectors in a row of the block, each with count elements.
template <class T, int n>
struct Group {
  static constexpr int size = n;
  int64_t row, column;
  int count;

  T* in(Matrix<T> matrix, int i) const {
    return matrix.data + row * matrix.stride + column + i * lanes<T>;
  }
  ALWAYS_INLINE Vec<T> get(Matrix<T> matrix, int i) const { return load(in(matrix, i), count); }
  ALWAYS_INLINE void set(Matrix<T> matrix, int i, Vec<T> value) const {
    store(in(matrix, i), value, count);
  }
};

template <class T, class Body>
ALWAYS_INLINE void sweep(const LrnBlock<T>& block, const Body& body) {
  constexpr int many = vector_bytes == 64 ? 2 : 4;
  for (int64_t row = 0; row < block.rows; ++row) {
    int64_t column = 0;
    for (; column + many * lanes<T> <= block.columns; column += many * lanes<T>)
      body(Group<T, many>{row, column, lanes<T>});
    for (; column < block.columns; column += lanes<T>) {
      body(Group<T, 1>{row, column, static_cast<int>(lesser(lanes<T>, block.columns - column))});
    }
  }
}

template <class T, int n>
ALWAYS_INLINE void prefetch_next_block(const LrnBlock<T>& block, Group<T, n> group,
                                       Matrix<T> matrix) {
  const int64_t distance = block.channels_along_rows ? block.rows * matrix.stride : block.columns;
  UNROLL for (int i = 0; i < n; i += 64 / vector_bytes)
      __builtin_prefetch(group.in(matrix, i) + distance, 0, 2);
}

template <class T>
void clear_margins(const LrnBlock<T>& block, Matrix<T> terms) {
  const int64_t reach = greater(block.below, block.above);
  const auto clear = [](T* first, int64_t size) {
    for (T* end = first + size; first < end; first += lanes<T>) {
      keep_opaque(first);  // or the compiler calls memset for a single vector
      store(first, Vec<T>{});
    }
  };
  if (block.channels_along_rows) {
    // A margin's last vector spills onto terms that are yet to be written.
    for (int64_t row = 0; row < block.rows; ++row) {
      clear(terms.data + row * terms.stride - reach, reach);
      clear(terms.data + row * terms.stride + block.columns, reach);
    }
  } else {
    clear(terms.data - reach * terms.stride, reach * terms.stride);
    clear(terms.data + block.rows * terms.stride, reach * terms.stride);
  }
}

template <class T, int n>
ALWAYS_INLINE void sum_windows(const LrnBlock<T>& block, const T* centre, int64_t before,
                               Vec<T> (&sums)[n]) {
  const int64_t step = block.channels_along_rows ? 1 : block.squares.stride;
  const T* terms = centre - before * step;
  UNROLL for (int i = 0; i < n; ++i) sums[i] = load(terms + i * lanes<T>);
  for (int64_t left = block.below + block.above; left > 0; --left) {
    terms += step;
    UNROLL for (int i = 0; i < n; ++i) sums[i] += load(terms + i * lanes<T>);
  }
}

template <class T>
ALWAYS_INLINE void write_squares(const LrnBlock<T>& block) {
  clear_margins(block, block.squares);
  sweep(block, [&](auto group) INLINE_LAMBDA {
    UNROLL for (int i = 0; i < group.size; ++i) {
      const Vec<T> x = group.get(block.x, i);
      store(group.in(block.squares, i), x * x);
    }
  });
}

// Unused lanes become 1, which keeps the power on its fast path.
template <class T, int n>
ALWAYS_INLINE void find_denominators(const LrnBlock<T>& block, Group<T, n> group, bool saved,
                                     Vec<T> (&d)[n]) {
  if (saved) {
    UNROLL for (int i = 0; i < n; ++i) d[i] = group.get(block.denominator, i);
  } else {
    sum_windows<T>(block, group.in(block.squares, 0), block.below, d);
    UNROLL for (int i = 0; i < n; ++i) d[i] = block.k + block.scale * d[i];
  }
  if (group.count < lanes<T>) d[0] = first_lanes<T>(group.count) ? d[0] : splat<T>(1);
}

template <class T>
void forward(const LrnBlock<T>& shared) {
  const LrnBlock<T> block = shared;
  write_squares(block);
  sweep(block, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
    prefetch_next_block(block, group, block.x);
    Vec<T> d[n];
    find_denominators(block, group, false, d);
    if (block.denominator.data != nullptr) {
      UNROLL for (int i = 0; i < n; ++i) group.set(block.denominator, i, d[i]);
    }
    raise_to(d, -block.power);
    UNROLL for (int i = 0; i < n; ++i) group.set(block.result, i, group.get(block.x, i) * d[i]);
  });
}

template <class T>
void backward(const LrnBlock<T>& shared) {
  const LrnBlock<T> block = shared;
  const bool saved = block.denominator.data != nullptr;
  if (!saved) write_squares(block);
  clear_margins(block, block.ratios);
  sweep(block, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
    prefetch_next_block(block, group, block.x);
    Vec<T> d[n];
    Vec<T> quotients[n];
    find_denominators(block, group, saved, d);
    UNROLL for (int i = 0; i < n; ++i) quotients[i] = group.get(block.x, i) / d[i];
    raise_to(d, -block.power);
    UNROLL for (int i = 0; i < n; ++i) {
      const Vec<T> direct = group.get(block.dy, i) * d[i];
      group.set(block.result, i, direct);
      store(group.in(block.ratios, i), direct * quotients[i]);
    }
  });

  const T factor = 2 * block.scale * block.power;
  sweep(block, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
    prefetch_next_block(block, group, block.dy);
    Vec<T> sums[n];
    sum_windows<T>(block, group.in(block.ratios, 0), block.above, sums);
    UNROLL for (int i = 0; i < n; ++i) {
      group.set(block.result, i,
                group.get(block.result, i) - factor * group.get(block.x, i) * sums[i]);
    }
  });
}

}  // namespace

template <class T>
template <Isa>
LrnKernels<T> LrnKernels<T>::built_for() {
  return {cpu::forward<T>, cpu::backward<T>};
}
LAMINA_EMIT_KERNELS(LrnKernels);

}  // namespace lamina::cpu
