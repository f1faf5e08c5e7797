// One sweep writes a window sum's terms between margins of zeros, and the next adds shifted loads
// of them, so both layouts share the code. The sweep that takes the power prefetches the next
// block, so that arithmetic and memory, which cost about the same, overlap.
#include "cpu/lrn/kernel.hpp"

#include "cpu/simd/groups.hpp"
#include "cpu/simd/math.hpp"

namespace lamina::cpu {
namespace {

template <class T, class Body>
ALWAYS_INLINE void sweep(const LrnBlock<T>& block, const Body& body) {
  for (int64_t row = 0; row < block.rows; ++row) for_each_group<T>(row, block.columns, body);
}

template <class T, int n>
ALWAYS_INLINE void prefetch_next_block(const LrnBlock<T>& block, Group<T, n> group,
                                       Matrix<T> matrix) {
  group.prefetch(matrix, block.channels_along_rows ? block.rows * matrix.stride : block.columns);
}

template <class T>
void clear_margins(const LrnBlock<T>& block, Matrix<T> terms) {
  const int64_t reach = greater(block.below, block.above);
  if (block.channels_along_rows) {
    // A margin's last vector spills onto terms that are yet to be written.
    for (int64_t row = 0; row < block.rows; ++row) {
      clear_vectors(terms.data + row * terms.stride - reach, reach);
      clear_vectors(terms.data + row * terms.stride + block.columns, reach);
    }
  } else {
    clear_vectors(terms.data - reach * terms.stride, reach * terms.stride);
    clear_vectors(terms.data + block.rows * terms.stride, reach * terms.stride);
  }
}

// Replaces each term by the sum over its disjoint window, which leaves nothing to slide.
template <class T>
void total_disjoint_windows(const LrnBlock<T>& block, Matrix<T> terms) {
  const int64_t size = block.disjoint_window;
  if (size <= 1) return;
  if (block.channels_along_rows) {
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t first = 0; first < block.columns; first += size) {
        T* const window = terms.data + row * terms.stride + first;
        const int64_t length = lesser(size, block.columns - first);
        Vec<T> sums{};
        for_each_vector<T>(length, [&](int64_t i, int count) { sums += load(window + i, count); });
        const Vec<T> total = splat(sum_of_lanes(sums));
        for_each_vector<T>(length, [&](int64_t i, int count) { store(window + i, total, count); });
      }
    }
    return;
  }
  for (int64_t first = 0; first < block.rows; first += size) {
    const int64_t length = lesser(size, block.rows - first);
    for (int64_t column = 0; column < block.columns; column += lanes<T>) {
      T* const window = terms.data + first * terms.stride + column;
      Vec<T> total[1];
      sum_runs(window, length, terms.stride, total);
      for (int64_t i = 0; i < length; ++i) store(window + i * terms.stride, total[0]);
    }
  }
}

template <class T, int n>
ALWAYS_INLINE void sum_windows(const LrnBlock<T>& block, const T* centre, int64_t before,
                               Vec<T> (&sums)[n]) {
  const int64_t step = block.channels_along_rows ? 1 : block.squares.stride;
  sum_runs(centre - before * step, block.below + 1 + block.above, step, sums);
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
  total_disjoint_windows(block, block.squares);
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
  group.pad(d, 1);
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
  const bool from_output = block.y.data != nullptr;
  if (!saved) write_squares(block);
  clear_margins(block, block.ratios);
  sweep(block, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
    prefetch_next_block(block, group, block.x);
    Vec<T> d[n];
    Vec<T> quotients[n];
    find_denominators(block, group, saved, d);
    UNROLL for (int i = 0; i < n; ++i) quotients[i] =
        group.get(from_output ? block.y : block.x, i) / d[i];
    raise_to(d, -block.power);
    UNROLL for (int i = 0; i < n; ++i) {
      const Vec<T> dy = group.get(block.dy, i);
      const Vec<T> direct = dy * d[i];
      group.set(block.result, i, direct);
      store(group.in(block.ratios, i), (from_output ? dy : direct) * quotients[i]);
    }
  });
  total_disjoint_windows(block, block.ratios);

  const T factor = 2 * block.scale * block.power;
  sweep(block, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
    prefetch_next_block(block, group, block.dy);
    Vec<T> sums[n];
    sum_windows<T>(block, group.in(block.ratios, 0), block.above, sums);
    UNROLL for (int i = 0; i < n; ++i) {
      group.set(block.result, i,
                group.get(block.result, i) - factor * (group.get(block.x, i) * sums[i]));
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
