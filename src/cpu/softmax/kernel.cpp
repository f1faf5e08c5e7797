// Sweeps over lines that stay in cache: the maximum, the sum, the result. Every sweep runs along
// the block's rows, with the vectors of several lines side by side, which hides the latency of each
// step. The limits are memory bandwidth and, in the forward pass, the exponential.
#include "cpu/softmax/kernel.hpp"

#include "cpu/simd/math.hpp"

namespace lamina::cpu {
namespace {

// One vector of a block.
struct Spot {
  int64_t row, column;
  int count;
  int64_t side;  // among those that go side by side
  int64_t step;  // along its lines
};

template <class T>
ALWAYS_INLINE T* address(Matrix<T> matrix, Spot spot) {
  return matrix.data + spot.row * matrix.stride + spot.column;
}
template <class T>
ALWAYS_INLINE Vec<T> read(Matrix<T> matrix, Spot spot) {
  return load(address(matrix, spot), spot.count);
}
template <class T>
ALWAYS_INLINE void write(Matrix<T> matrix, Spot spot, Vec<T> value) {
  store(address(matrix, spot), value, spot.count);
}

// The two walks offer the same steps. sweep calls body on each spot. The hardware's prefetcher
// loses the trail between sweeps, hence fetch_ahead.
template <class T, int n>
struct AlongRows {
  static constexpr int most_sides = n;
  int64_t row, columns;

  template <class Body>
  ALWAYS_INLINE void for_each_side(const Body& body) const {
    UNROLL
    for (int side = 0; side < n; ++side) body(side);
  }
  template <class Body>
  ALWAYS_INLINE void sweep(const Body& body) const {
    for_each_vector<T>(columns, [&](int64_t i, int count) INLINE_LAMBDA {
      for_each_side([&](int side) INLINE_LAMBDA {
        body(Spot{row + side, i, count, side, i / lanes<T>});
      });
    });
  }
  static ALWAYS_INLINE void fetch_ahead(Matrix<T> matrix, Spot spot) {
    __builtin_prefetch(address(matrix, spot) + prefetch_distance<T>);
  }
  static Vec<T> join_sums(Vec<T> sums) { return splat(sum_of_lanes(sums)); }
  static Vec<T> join_maxima(Vec<T> maxima) { return splat(largest_lane(maxima)); }
};

template <class T>
struct DownColumns {
  static constexpr int most_sides = 4096 / vector_bytes;
  int64_t rows, column, columns;

  template <class Body>
  ALWAYS_INLINE void for_each_side(const Body& body) const {
    for (int side = 0; side * lanes<T> < columns; ++side) body(side);
  }
  template <class Body>
  ALWAYS_INLINE void sweep(const Body& body) const {
    for (int64_t row = 0; row < rows; ++row) {
      int64_t side = 0;
      for_each_vector<T>(columns, [&](int64_t i, int count) INLINE_LAMBDA {
        body(Spot{row, column + i, count, side++, row});
      });
    }
  }
  static ALWAYS_INLINE void fetch_ahead(Matrix<T> matrix, Spot spot) {
    __builtin_prefetch(address(matrix, spot) + 2 * matrix.stride);
  }
  static Vec<T> join_sums(Vec<T> sums) { return sums; }
  static Vec<T> join_maxima(Vec<T> maxima) { return maxima; }
};

template <class T>
ALWAYS_INLINE Vec<T> with_tail(Vec<T> value, Spot spot, T tail) {
  if (spot.count == lanes<T>) return value;
  return first_lanes<T>(spot.count) ? value : splat(tail);
}

// Sums in two levels, so that a long line's small terms are not lost.
template <class T, class Walk>
class LongSums {
 public:
  ALWAYS_INLINE explicit LongSums(const Walk& walk) {
    walk.for_each_side([&](int side) INLINE_LAMBDA { earlier_[side] = recent_[side] = Vec<T>{}; });
  }
  ALWAYS_INLINE void add(Spot spot, Vec<T> term) {
    recent_[spot.side] += term;
    if ((spot.step & 127) != 127) [[likely]]
      return;
    earlier_[spot.side] += recent_[spot.side];
    recent_[spot.side] = Vec<T>{};
  }
  ALWAYS_INLINE Vec<T> total(int side) const {
    return Walk::join_sums(earlier_[side] + recent_[side]);
  }

 private:
  Vec<T> earlier_[Walk::most_sides];
  Vec<T> recent_[Walk::most_sides];
};

template <class V>
[[gnu::noinline]] V log_of_sum(V sum) {
  return log(sum == 0 ? sum + 1 : sum);
}

struct Forward {
  static constexpr int rows_at_once = 4;

  template <class T, class Walk>
  static void run(const SoftmaxBlock<T> block, const Walk walk) {
    constexpr T lowest = -Real<T>::infinity;
    Vec<T> largest[Walk::most_sides];
    walk.for_each_side([&](int side) INLINE_LAMBDA { largest[side] = splat(lowest); });
    walk.sweep([&](Spot at) INLINE_LAMBDA {
      walk.fetch_ahead(block.input, at);
      largest[at.side] = larger(with_tail(read(block.input, at), at, lowest), largest[at.side]);
    });
    walk.for_each_side([&](int side)
                           INLINE_LAMBDA { largest[side] = walk.join_maxima(largest[side]); });

    LongSums<T, Walk> sums(walk);
    walk.sweep([&](Spot at) INLINE_LAMBDA {
      walk.fetch_ahead(block.result, at);
      const Vec<T> shifted = with_tail<T>(read(block.input, at) - largest[at.side], at, 0);
      const Vec<T> term = exp_of_negative(shifted);
      sums.add(at, with_tail<T>(term, at, 0));
      write(block.result, at, block.log ? shifted : term);
    });

    Vec<T> corrections[Walk::most_sides];
    walk.for_each_side([&](int side) INLINE_LAMBDA {
      corrections[side] = block.log ? log_of_sum(sums.total(side)) : 1 / sums.total(side);
    });
    walk.sweep([&](Spot at) INLINE_LAMBDA {
      const Vec<T> y = read(block.result, at), correction = corrections[at.side];
      write(block.result, at, block.log ? y - correction : y * correction);
    });
  }
};

struct Backward {
  static constexpr int rows_at_once = 1;  // its steps are short, and memory likes one stream

  template <class T, class Walk>
  static void run(const SoftmaxBlock<T> block, const Walk walk) {
    LongSums<T, Walk> sums(walk);
    walk.sweep([&](Spot at) INLINE_LAMBDA {
      walk.fetch_ahead(block.input, at);
      walk.fetch_ahead(block.dy, at);
      const Vec<T> dy = read(block.dy, at);
      sums.add(at, block.log ? dy : dy * read(block.input, at));
    });

    Vec<T> totals[Walk::most_sides];
    walk.for_each_side([&](int side) INLINE_LAMBDA { totals[side] = sums.total(side); });
    walk.sweep([&](Spot at) INLINE_LAMBDA {
      walk.fetch_ahead(block.result, at);
      const Vec<T> y = read(block.input, at), dy = read(block.dy, at), total = totals[at.side];
      write(block.result, at, block.log ? dy - exp(y) * total : y * (dy - total));
    });
  }
};

template <class T, class Pass>
void each_line(const SoftmaxBlock<T>& block) {
  if (block.lines_are_rows) {
    constexpr int n = Pass::rows_at_once;
    int64_t row = 0;
    for (; row + n <= block.rows; row += n) Pass::run(block, AlongRows<T, n>{row, block.columns});
    for (; row < block.rows; ++row) Pass::run(block, AlongRows<T, 1>{row, block.columns});
    return;
  }
  constexpr int64_t width = DownColumns<T>::most_sides * lanes<T>;
  for (int64_t column = 0; column < block.columns; column += width) {
    Pass::run(block, DownColumns<T>{block.rows, column, lesser(width, block.columns - column)});
  }
}

}  // namespace

template <class T>
template <Isa>
SoftmaxKernels<T> SoftmaxKernels<T>::built_for() {
  return {each_line<T, Forward>, each_line<T, Backward>};
}
LAMINA_EMIT_KERNELS(SoftmaxKernels);

}  // namespace lamina::cpu
