// One sweep writes a window sum's terms between margins of zeros, and the next adds shifted loads
// of them, so both layouts share the code. The power and memory bandwidth are the limits.
#include "cpu/lrn/kernel.hpp"

#include "cpu/simd/math.hpp"

namespace lamina::cpu {
namespace {

// Calls body(at, count) on each vector, where at(matrix) is its address in that matrix.
template <class T, class Body>
ALWAYS_INLINE void sweep(const LrnBlock<T>& block, const Body& body) {
  for (int64_t row = 0; row < block.rows; ++row) {
    for_each_vector<T>(block.columns, [&](int64_t column, int count) INLINE_LAMBDA {
      body([=](Matrix<T> matrix)
               INLINE_LAMBDA { return matrix.data + row * matrix.stride + column; },
           count);
    });
  }
}

template <class T>
void clear_margins(const LrnBlock<T>& block, Matrix<T> terms) {
  const int64_t reach = greater(block.below, block.above);
  const auto clear = [](T* first, int64_t size) {
    for (int64_t i = 0; i < size; i += lanes<T>) store(first + i, Vec<T>{});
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

template <class T>
ALWAYS_INLINE Vec<T> window_sum(const LrnBlock<T>& block, const T* centre, int64_t before) {
  const int64_t step = block.channels_along_rows ? 1 : block.squares.stride;
  const int64_t size = block.below + block.above + 1;
  const T* first = centre - before * step;
  if (size == 5) {  // nearly every network's
    return (load(first) + load(first + step)) + (load(first + 2 * step) + load(first + 3 * step)) +
           load(first + 4 * step);
  }
  Vec<T> sum = load(first);
  for (int64_t i = 1; i < size; ++i) sum += load(first + i * step);
  return sum;
}

template <class T>
ALWAYS_INLINE void write_squares(const LrnBlock<T>& block) {
  clear_margins(block, block.squares);
  sweep(block, [&](auto at, int count) INLINE_LAMBDA {
    const Vec<T> x = load(at(block.x), count);
    store(at(block.squares), x * x);
  });
}

// Unused lanes become 1, which keeps pow on its fast path.
template <class T>
ALWAYS_INLINE Vec<T> harmless(Vec<T> denominator, int count) {
  if (count == lanes<T>) return denominator;
  return first_lanes<T>(count) ? denominator : splat<T>(1);
}

template <class T>
ALWAYS_INLINE Vec<T> denominator_at(const LrnBlock<T>& block, const T* square) {
  return block.k + block.scale * window_sum(block, square, block.below);
}

template <class T>
void forward(const LrnBlock<T>& shared) {
  const LrnBlock<T> block = shared;
  write_squares(block);
  sweep(block, [&](auto at, int count) INLINE_LAMBDA {
    const Vec<T> d = harmless<T>(denominator_at(block, at(block.squares)), count);
    if (block.denominator.data != nullptr) store(at(block.denominator), d, count);
    store(at(block.result), load(at(block.x), count) * pow(d, -block.power), count);
  });
}

template <class T>
void backward(const LrnBlock<T>& shared) {
  const LrnBlock<T> block = shared;
  const bool saved = block.denominator.data != nullptr;
  if (!saved) write_squares(block);
  clear_margins(block, block.ratios);
  sweep(block, [&](auto at, int count) INLINE_LAMBDA {
    const Vec<T> d = harmless<T>(
        saved ? load(at(block.denominator), count) : denominator_at(block, at(block.squares)),
        count);
    const Vec<T> direct = load(at(block.dy), count) * pow(d, -block.power);
    store(at(block.result), direct, count);
    store(at(block.ratios), direct * (load(at(block.x), count) / d));
  });
  const T factor = 2 * block.scale * block.power;
  sweep(block, [&](auto at, int count) INLINE_LAMBDA {
    const Vec<T> through_window =
        factor * load(at(block.x), count) * window_sum(block, at(block.ratios), block.above);
    store(at(block.result), load(at(block.result), count) - through_window, count);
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
