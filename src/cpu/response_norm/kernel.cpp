// The rows of a band flow through the chain of window sums, each of which lags a few rows behind
// the one before it and keeps its last rows of terms in a ring. A sum adds the ring's rows, then
// shifted loads of that line, so all layouts share the code. Cached loads are the limit.
#include "cpu/response_norm/kernel.hpp"

#include "cpu/simd/groups.hpp"
#include "cpu/simd/math.hpp"

namespace lamina::cpu {
namespace {

template <class T>
class Chain {
 public:
  explicit Chain(const ResponseNormBand<T>& band)
      : b_(band), columns_(band.width * band.depth), ring_rows_(band.up + 1 + band.down) {
    const bool backward = b_.dy.data != nullptr;
    T* next = b_.scratch.data;
    const auto ring = [&](bool used) {
      return used ? (next += ring_size()) - ring_size() : nullptr;
    };
    values_ = ring(b_.contrast);
    squares_ = ring(b_.x.data != nullptr);
    ratios_ = ring(backward);
    shares_ = ring(backward && b_.contrast);
    deviations_ = ring(backward && b_.contrast);
    clear_vectors(b_.scratch.data, next - b_.scratch.data);
    const int64_t margin = greater(b_.left, b_.right) * b_.depth;
    clear_vectors(b_.line - margin, margin + columns_ + margin);

    column_weights_ = {next, 0};
    for (int64_t w = 0; b_.contrast && w < b_.width; ++w) {
      const T weight = 1 / static_cast<T>(pixels_within(w, b_.left, b_.right, b_.width));
      for (int64_t i = 0; i < b_.depth; ++i) next[w * b_.depth + i] = weight;
    }
  }

  void run() const {
    for (int64_t step = 0, row = -1; row < b_.end_row - 1; ++step) {
      row = step;
      if (b_.contrast) {
        feed(values_, row, &Chain::copy_values);
        feed(squares_, row -= b_.down, &Chain::subtract_means);
      } else if (squares_ != nullptr) {
        feed(squares_, row, &Chain::square_values);
      }
      if (squares_ != nullptr) row -= b_.down;
      if (ratios_ == nullptr) {
        if (is_result(row)) damp_values(row);
        continue;
      }
      feed(ratios_, row, &Chain::damp_gradients);
      row -= b_.up;
      if (b_.contrast) {
        feed(shares_, row, &Chain::add_window_gradients);
        if (is_result(row -= b_.up)) subtract_mean_gradients(row);
      } else if (is_result(row)) {
        add_window_gradients(row);
      }
    }
  }

 private:
  static int64_t pixels_within(int64_t centre, int64_t before, int64_t after, int64_t side) {
    return lesser(centre, before) + 1 + lesser(side - 1 - centre, after);
  }
  T row_weight(int64_t row) const {
    return 1 / static_cast<T>(pixels_within(row, b_.up, b_.down, b_.input_rows));
  }
  bool is_result(int64_t row) const { return row >= b_.first_row && row < b_.end_row; }
  int64_t ring_size() const { return ring_rows_ * b_.scratch.stride; }

  // Each of these is one row, which every row index of the matrix reaches.
  Matrix<T> ring_row(T* ring, int64_t row) const {
    return {ring + row % ring_rows_ * b_.scratch.stride, 0};
  }
  Matrix<T> output_row(Matrix<T> output, int64_t row) const {
    if (output.data == nullptr || !is_result(row)) return {};
    return {output.data + (row - b_.first_row) * output.stride, 0};
  }

  // Outside the image the terms are zeros, with which the rings start.
  void feed(T* ring, int64_t row, void (Chain::*write_terms)(int64_t) const) const {
    if (row >= b_.input_rows) {
      clear_vectors(ring_row(ring, row).data, columns_);
    } else if (row >= 0) {
      (this->*write_terms)(row);
    }
  }

  void sum_ring_into_line(const T* ring) const {
    const Matrix<T> line{b_.line, 0};
    for_each_group<T>(0, columns_,
                      [=, rows = ring_rows_, stride = b_.scratch.stride]<int n>(Group<T, n> group)
                          INLINE_LAMBDA {
                            Vec<T> sums[n];
                            sum_runs(ring + group.column, rows, stride, sums);
                            group.pad(sums, 0);
                            UNROLL for (int i = 0; i < n; ++i) store(group.in(line, i), sums[i]);
                          });
  }

  // Calls body(group, sums) with the sums of the ring's terms, from `before` pixels to the left.
  // Without a ring, body gets no sums.
  template <class Body>
  ALWAYS_INLINE void for_each_window(const T* ring, int64_t row, int64_t before,
                                     const Body& body) const {
    if (ring != nullptr) sum_ring_into_line(ring);
    const int64_t depth = b_.depth;
    const int64_t count = b_.left + 1 + b_.right;
    const T* const first = b_.line - before * depth;
    for_each_group<T>(row, columns_, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
      Vec<T> sums[n] = {};
      if (ring != nullptr) sum_runs(first + group.column, count, depth, sums);
      body(group, sums);
    });
  }

  void copy_values(int64_t row) const {
    const Matrix<T> x = b_.x;
    const Matrix<T> terms = ring_row(values_, row);
    for_each_group<T>(row, columns_, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
      UNROLL for (int i = 0; i < n; ++i) store(group.in(terms, i), group.get(x, i));
    });
  }

  void square_values(int64_t row) const {
    const Matrix<T> v = b_.v.data != nullptr ? b_.v : b_.x;
    const Matrix<T> terms = ring_row(squares_, row);
    for_each_group<T>(row, columns_, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
      UNROLL for (int i = 0; i < n; ++i)
          store(group.in(terms, i), group.get(v, i) * group.get(v, i));
    });
  }

  void subtract_means(int64_t row) const {
    const Matrix<T> x = b_.x;
    const Matrix<T> weights = column_weights_;
    const Matrix<T> terms = ring_row(squares_, row);
    const Matrix<T> kept = deviations_ != nullptr ? ring_row(deviations_, row) : Matrix<T>{};
    const T weight = row_weight(row);
    for_each_window(values_, row, b_.left,
                    [&]<int n>(Group<T, n> group, Vec<T>(&sums)[n]) INLINE_LAMBDA {
                      UNROLL for (int i = 0; i < n; ++i) {
                        const Vec<T> v = group.get(x, i) - sums[i] * weight * group.get(weights, i);
                        store(group.in(terms, i), v * v);
                        if (kept.data != nullptr) store(group.in(kept, i), v);
                      }
                    });
  }

  void damp_values(int64_t row) const {
    const ResponseNormBand<T> b = b_;
    const Matrix<T> y = output_row(b.result, row);
    const Matrix<T> saved = output_row(b.denominator, row);
    for_each_window(squares_, row, b.left,
                    [&]<int n>(Group<T, n> group, Vec<T>(&d)[n]) INLINE_LAMBDA {
                      group.prefetch(b.x, ring_rows_ * b.x.stride);
                      UNROLL for (int i = 0; i < n; ++i) d[i] = b.k + b.scale * d[i];
                      if (saved.data != nullptr) {
                        UNROLL for (int i = 0; i < n; ++i) group.set(saved, i, d[i]);
                      }
                      group.pad(d, 1);  // which keeps the power on its fast path
                      raise_to(d, -b.power);
                      UNROLL for (int i = 0; i < n; ++i) group.set(y, i, group.get(b.x, i) * d[i]);
                    });
  }

  void damp_gradients(int64_t row) const {
    const ResponseNormBand<T> b = b_;
    const bool from_output = squares_ == nullptr;
    const Matrix<T> source = from_output ? b.y : b.x;
    const Matrix<T> dx = output_row(b.result, row);
    const Matrix<T> terms = ring_row(ratios_, row);
    for_each_window(squares_, row, b.left,
                    [&]<int n>(Group<T, n> group, Vec<T>(&d)[n]) INLINE_LAMBDA {
                      group.prefetch(source, ring_rows_ * source.stride);
                      UNROLL for (int i = 0; i < n; ++i) d[i] =
                          from_output ? group.get(b.denominator, i) : b.k + b.scale * d[i];
                      group.pad(d, 1);
                      Vec<T> quotients[n];
                      UNROLL for (int i = 0; i < n; ++i) quotients[i] = group.get(source, i) / d[i];
                      raise_to(d, -b.power);
                      UNROLL for (int i = 0; i < n; ++i) {
                        const Vec<T> dy = group.get(b.dy, i);
                        if (dx.data != nullptr) group.set(dx, i, dy * d[i]);
                        store(group.in(terms, i), (from_output ? dy : dy * d[i]) * quotients[i]);
                      }
                    });
  }

  void add_window_gradients(int64_t row) const {
    const ResponseNormBand<T> b = b_;
    const Matrix<T> v = b.contrast ? ring_row(deviations_, row) : b.v.data != nullptr ? b.v : b.x;
    const Matrix<T> dx = output_row(b.result, row);
    const Matrix<T> weights = column_weights_;
    const Matrix<T> terms = b.contrast ? ring_row(shares_, row) : Matrix<T>{};
    const T factor = -2 * b.scale * b.power;
    const T weight = row_weight(row);
    for_each_window(ratios_, row, b.right,
                    [&]<int n>(Group<T, n> group, Vec<T>(&sums)[n]) INLINE_LAMBDA {
                      group.prefetch(b.dy, ring_rows_ * b.dy.stride);
                      UNROLL for (int i = 0; i < n; ++i) {
                        const Vec<T> dv = factor * (group.get(v, i) * sums[i]);
                        if (dx.data != nullptr) group.set(dx, i, group.get(dx, i) + dv);
                        if (b.contrast)
                          store(group.in(terms, i), dv * weight * group.get(weights, i));
                      }
                    });
  }

  void subtract_mean_gradients(int64_t row) const {
    const Matrix<T> dx = output_row(b_.result, row);
    for_each_window(
        shares_, row, b_.right, [&]<int n>(Group<T, n> group, Vec<T>(&sums)[n]) INLINE_LAMBDA {
          UNROLL for (int i = 0; i < n; ++i) group.set(dx, i, group.get(dx, i) - sums[i]);
        });
  }

  ResponseNormBand<T> b_;
  int64_t columns_;
  int64_t ring_rows_;
  // The rings, or null: x, v^2, dy * y / d, dv / m and v.
  T* values_;
  T* squares_;
  T* ratios_;
  T* shares_;
  T* deviations_;
  Matrix<T> column_weights_;  // one over the width of each pixel's window
};

}  // namespace

template <class T>
template <Isa>
ResponseNormKernels<T> ResponseNormKernels<T>::built_for() {
  return {[](const ResponseNormBand<T>& band) { Chain<T>(band).run(); }};
}
LAMINA_EMIT_KERNELS(ResponseNormKernels);

}  // namespace lamina::cpu
