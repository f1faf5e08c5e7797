// Sweeps over lines that stay in cache: the maximum, the sum, the result. A row's vectors end in a
// sum across lanes; columns go a vector of lines at a time. The exponential is the limit.
#include "cpu/softmax/kernel.hpp"

#include "cpu/simd/math.hpp"

namespace lamina::cpu {
namespace {

// The two walks offer the same steps. sweep calls body(row, column, count) on each vector.
template <class T>
struct AlongRow {
  int64_t row, columns;

  template <class Body>
  ALWAYS_INLINE void sweep(const Body& body) const {
    for_each_vector<T>(columns, [&](int64_t i, int count) INLINE_LAMBDA { body(row, i, count); });
  }
  static Vec<T> join_sums(Vec<T> sums) { return splat(sum_of_lanes(sums)); }
  static Vec<T> join_maxima(Vec<T> maxima) {
    T largest = maxima[0];
    UNROLL
    for (int i = 1; i < lanes<T>; ++i) largest = maxima[i] > largest ? maxima[i] : largest;
    return splat(largest);
  }
};

template <class T, bool whole>
struct DownColumns {
  int64_t rows, column;
  int tail;

  template <class Body>
  ALWAYS_INLINE void sweep(const Body& body) const {
    for (int64_t row = 0; row < rows; ++row) body(row, column, whole ? lanes<T> : tail);
  }
  static Vec<T> join_sums(Vec<T> sums) { return sums; }
  static Vec<T> join_maxima(Vec<T> maxima) { return maxima; }
};

template <class T>
ALWAYS_INLINE T* at(Matrix<T> matrix, int64_t row, int64_t column) {
  return matrix.data + row * matrix.stride + column;
}

template <class T>
ALWAYS_INLINE Vec<T> with_tail(Vec<T> value, int count, T tail) {
  if (count == lanes<T>) return value;
  return first_lanes<T>(count) ? value : splat(tail);
}

// Sums in two levels, so that a long line's small terms are not lost.
template <class T>
class LongSum {
 public:
  ALWAYS_INLINE void add(Vec<T> term) {
    recent_ += term;
    if (++terms_ % 128 != 0) return;
    earlier_ += recent_;
    recent_ = Vec<T>{};
  }
  Vec<T> total() const { return earlier_ + recent_; }

 private:
  Vec<T> earlier_{};
  Vec<T> recent_{};
  uint64_t terms_ = 0;
};

struct Forward {
  template <class T, class Walk>
  static void run(const SoftmaxBlock<T> block, const Walk walk) {
    Vec<T> largest = splat(-Real<T>::infinity);
    walk.sweep([&](int64_t row, int64_t column, int count) INLINE_LAMBDA {
      const Vec<T> x =
          with_tail(load(at(block.input, row, column), count), count, -Real<T>::infinity);
      largest = x > largest ? x : largest;
    });
    largest = walk.join_maxima(largest);

    LongSum<T> sum;
    walk.sweep([&](int64_t row, int64_t column, int count) INLINE_LAMBDA {
      const Vec<T> shifted =
          with_tail<T>(load(at(block.input, row, column), count) - largest, count, 0);
      const Vec<T> term = exp(shifted);
      sum.add(with_tail<T>(term, count, 0));
      // Too many rows are under way for the hardware's prefetcher to follow.
      if (!block.lines_are_rows) __builtin_prefetch(at(block.input, row, column + 128 / sizeof(T)));
      store(at(block.result, row, column), block.log ? shifted : term, count);
    });

    const Vec<T> total = walk.join_sums(sum.total());
    const Vec<T> correction = block.log ? log(total == 0 ? splat<T>(1) : total) : 1 / total;
    walk.sweep([&](int64_t row, int64_t column, int count) INLINE_LAMBDA {
      T* y = at(block.result, row, column);
      store(y, block.log ? load(y, count) - correction : load(y, count) * correction, count);
    });
  }
};

struct Backward {
  template <class T, class Walk>
  static void run(const SoftmaxBlock<T> block, const Walk walk) {
    LongSum<T> sum;
    walk.sweep([&](int64_t row, int64_t column, int count) INLINE_LAMBDA {
      const Vec<T> dy = load(at(block.dy, row, column), count);
      sum.add(block.log ? dy : dy * load(at(block.input, row, column), count));
    });

    const Vec<T> total = walk.join_sums(sum.total());
    walk.sweep([&](int64_t row, int64_t column, int count) INLINE_LAMBDA {
      const Vec<T> y = load(at(block.input, row, column), count);
      const Vec<T> dy = load(at(block.dy, row, column), count);
      store(at(block.result, row, column), block.log ? dy - exp(y) * total : y * (dy - total),
            count);
    });
  }
};

template <class T, class Pass>
void each_line(const SoftmaxBlock<T>& block) {
  if (block.lines_are_rows) {
    for (int64_t row = 0; row < block.rows; ++row)
      Pass::run(block, AlongRow<T>{row, block.columns});
    return;
  }
  int64_t column = 0;
  for (; column + lanes<T> <= block.columns; column += lanes<T>)
    Pass::run(block, DownColumns<T, true>{block.rows, column, 0});
  const int tail = static_cast<int>(block.columns - column);
  if (tail > 0) Pass::run(block, DownColumns<T, false>{block.rows, column, tail});
}

}  // namespace

template <class T>
template <Isa>
SoftmaxKernels<T> SoftmaxKernels<T>::built_for() {
  return {each_line<T, Forward>, each_line<T, Backward>};
}
LAMINA_EMIT_KERNELS(SoftmaxKernels);

}  // namespace lamina::cpu
