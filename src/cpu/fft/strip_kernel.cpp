// Fills and empties strips, and combines them point by point. Lines that lie side by side (columns)
// need two shuffles for each point; contiguous lines (rows) are transposed in registers; any others
// go an element at a time. Memory is the limit.
#include "cpu/fft/strip_kernel.hpp"

#include "cpu/fft/point.hpp"
#include "cpu/simd/math.hpp"
#include "cpu/simd/transpose.hpp"

namespace lamina::cpu {
namespace {

template <class T>
constexpr std::make_integer_sequence<int, lanes<T>> each_lane;

// Lines take the lanes in the order that lets columns be split into real and imaginary parts by
// shuffles that stay within 16 bytes.
template <class T>
constexpr int line_in(int lane) {
  constexpr int half = 8 / sizeof(T);
  return lane / half % 2 * lanes<T> / 2 + lane / (2 * half) * half + lane % half;
}

template <class T, int part, int... lane>
ALWAYS_INLINE Vec<T> parts_of(Vec<T> low, Vec<T> high, std::integer_sequence<int, lane...>) {
  return __builtin_shufflevector(low, high, (2 * line_in<T>(lane) + part)...);
}

template <class T, int... lane>
ALWAYS_INLINE Vec<T> in_lane_order(Vec<T> lines, std::integer_sequence<int, lane...>) {
  return __builtin_shufflevector(lines, lines, line_in<T>(lane)...);
}

template <class T>
constexpr int lane_of(int line) {
  int lane = 0;
  while (line_in<T>(lane) != line) ++lane;
  return lane;
}

template <class T, int... line>
ALWAYS_INLINE Vec<T> in_line_order(Vec<T> values, std::integer_sequence<int, line...>) {
  return __builtin_shufflevector(values, values, lane_of<T>(line)...);
}

template <class T>
bool are_columns(const Lines<T>& lines) {
  return lines.line_stride == 1 || (lines.count == 1 && lines.point_stride != 1);
}

template <class T>
ALWAYS_INLINE void update(T* to, Vec<T> value, int count, T alpha, T beta) {
  value *= alpha;
  if (beta != 0) value += beta * load(to, count);
  store(to, value, count);
}

// Calls body(low, high) with how many reals each of a point's two vectors holds. Whole strips get a
// copy of body to themselves.
template <class T, class Body>
ALWAYS_INLINE void with_halves(int lines, const Body& body) {
  if (lines == lanes<T>) return body(lanes<T>, lanes<T>);
  const auto low = static_cast<int>(lesser(2 * int64_t{lines}, lanes<T>));
  body(low, 2 * lines - low);
}

template <class T>
void read_columns(const Lines<T> from, const int32_t* slots, T* strip) {
  with_halves<T>(from.count, [&](int low_count, int high_count) INLINE_LAMBDA {
    for (int64_t j = 0; j < from.points; ++j) {
      const T* point = from.data + 2 * j * from.point_stride;
      const Vec<T> low = load(point, low_count);
      const Vec<T> high = high_count > 0 ? load(point + lanes<T>, high_count) : Vec<T>{};
      Point<T>{parts_of<T, 0>(low, high, each_lane<T>), parts_of<T, 1>(low, high, each_lane<T>)}
          .put(strip, slots[j]);
    }
  });
}

template <class T>
void write_columns(const T* strip, const int32_t* slots, const Lines<T> to, T alpha, T beta) {
  with_halves<T>(to.count, [&](int low_count, int high_count) INLINE_LAMBDA {
    for (int64_t j = 0; j < to.points; ++j) {
      T* point = to.data + 2 * j * to.point_stride;
      const auto [re, im] = Point<T>::at(strip, slots[j]);
      update(point, zip<0>(re, im, each_lane<T>), low_count, alpha, beta);
      if (high_count > 0) {
        update(point + lanes<T>, zip<1>(re, im, each_lane<T>), high_count, alpha, beta);
      }
    }
  });
}

// Spare lanes repeat the last line.
template <class T>
void read_rows(const Lines<T> from, const int32_t* slots, T* strip) {
  const T* rows[lanes<T>];
  UNROLL
  for (int lane = 0; lane < lanes<T>; ++lane) {
    rows[lane] = from.data + 2 * lesser(line_in<T>(lane), from.count - 1) * from.line_stride;
  }
  for_each_vector<T>(2 * from.points, [&](int64_t first, int count) INLINE_LAMBDA {
    Vec<T> square[lanes<T>];
    UNROLL
    for (int lane = 0; lane < lanes<T>; ++lane) square[lane] = load(rows[lane] + first, count);
    transpose(square);
    UNROLL
    for (int i = 0; i < lanes<T>; i += 2) {
      if (i < count) Point<T>{square[i], square[i + 1]}.put(strip, slots[first / 2 + i / 2]);
    }
  });
}

template <class T>
void write_rows(const T* strip, const int32_t* slots, const Lines<T> to, T alpha, T beta) {
  for_each_vector<T>(2 * to.points, [&](int64_t first, int count) INLINE_LAMBDA {
    Vec<T> square[lanes<T>];
    UNROLL
    for (int i = 0; i < lanes<T>; i += 2) {
      const Point<T> point = Point<T>::at(strip, slots[first / 2 + (i < count ? i / 2 : 0)]);
      square[i] = point.re;
      square[i + 1] = point.im;
    }
    transpose(square);
    UNROLL
    for (int lane = 0; lane < lanes<T>; ++lane) {
      const int line = line_in<T>(lane);
      if (line < to.count) {
        update(to.data + 2 * line * to.line_stride + first, square[lane], count, alpha, beta);
      }
    }
  });
}

// Calls body(element, j, lane) on each element, which is `parts` reals.
template <int parts, class T, class Body>
ALWAYS_INLINE void for_each_element(const Lines<T> lines, const Body& body) {
  for (int64_t j = 0; j < lines.points; ++j) {
    UNROLL
    for (int lane = 0; lane < lanes<T>; ++lane) {
      const int line = line_in<T>(lane);
      if (line >= lines.count) continue;
      body(lines.data + parts * (j * lines.point_stride + line * lines.line_stride), j, lane);
    }
  }
}

template <class T>
void read(const Lines<T>& from, const int32_t* slots, T* strip) {
  if (are_columns(from)) return read_columns(from, slots, strip);
  if (from.line_stride == 0 && from.count == lanes<T>) {
    for (int64_t j = 0; j < from.points; ++j) {
      Point<T>::constant(from.data, j * from.point_stride).put(strip, slots[j]);
    }
    return;
  }
  if (from.point_stride == 1) return read_rows(from, slots, strip);
  for (int64_t j = 0; from.count < lanes<T> && j < from.points; ++j)
    Point<T>{}.put(strip, slots[j]);
  for_each_element<2>(from, [&](const T* element, int64_t j, int lane) INLINE_LAMBDA {
    T* point = strip + slots[j] * Point<T>::size;
    point[lane] = element[0];
    point[lanes<T> + lane] = element[1];
  });
}

template <class T>
void write(const T* strip, const int32_t* slots, const Lines<T>& to, T alpha, T beta) {
  if (are_columns(to)) return write_columns(strip, slots, to, alpha, beta);
  if (to.point_stride == 1) return write_rows(strip, slots, to, alpha, beta);
  for_each_element<2>(to, [&](T* element, int64_t j, int lane) INLINE_LAMBDA {
    const T* point = strip + slots[j] * Point<T>::size;
    element[0] = alpha * point[lane] + (beta != 0 ? beta * element[0] : 0);
    element[1] = alpha * point[lanes<T> + lane] + (beta != 0 ? beta * element[1] : 0);
  });
}

template <class T>
void read_real(const Lines<T>& from, T* strip) {
  const bool columns = are_columns(from);
  for (int64_t j = 0; j < from.points; ++j) {
    const Vec<T> lines = columns ? load(from.data + j * from.point_stride, from.count) : Vec<T>{};
    store(strip + j * Point<T>::size, in_lane_order<T>(lines, each_lane<T>));
  }
  if (columns) return;
  for_each_element<1>(from, [&](const T* element, int64_t j, int lane)
                                INLINE_LAMBDA { strip[j * Point<T>::size + lane] = *element; });
}

template <class T>
void write_real(const T* strip, const Lines<T>& to, T alpha) {
  for_each_element<1>(to, [&](T* element, int64_t j, int lane) INLINE_LAMBDA {
    *element = alpha * strip[j * Point<T>::size + lane];
  });
}

template <class T, class Function>
ALWAYS_INLINE void map(int64_t points, const int32_t* slots, T* to, const Function& function) {
  for (int64_t j = 0; j < points; ++j) function(j).put(to, slots != nullptr ? slots[j] : j);
}

template <class T>
void multiply(const T* a, const T* b, bool conjugate_b, int64_t points, const int32_t* slots,
              T* to) {
  map(points, slots, to, [&](int64_t j) INLINE_LAMBDA {
    const Point<T> x = Point<T>::at(a, j);
    return conjugate_b ? x.times_conjugate(Point<T>::at(b, j)) : x * Point<T>::at(b, j);
  });
}

template <class T>
void weigh(const T* a, const T* weights, int64_t points, const int32_t* slots, T* to) {
  map(points, slots, to,
      [&](int64_t j) INLINE_LAMBDA { return Point<T>::at(a, j) * Point<T>::constant(weights, j); });
}

template <class T>
void from_reals(const T* reals, bool pairs, const T* weights, int64_t points, const int32_t* slots,
                T* strip) {
  const auto row = [&](int64_t i) INLINE_LAMBDA {
    return in_lane_order<T>(load(reals + i * lanes<T>), each_lane<T>);
  };
  map(points, slots, strip, [&](int64_t j) INLINE_LAMBDA {
    if (pairs) return Point<T>{row(2 * j), row(2 * j + 1)};
    return weights != nullptr ? Point<T>::constant(weights, j) * row(j)
                              : Point<T>{row(j), Vec<T>{}};
  });
}

template <class T>
void to_reals(const T* strip, bool pairs, const T* weights, int64_t points, T* reals) {
  const auto put = [&](int64_t i, Vec<T> row) INLINE_LAMBDA {
    store(reals + i * lanes<T>, in_line_order<T>(row, each_lane<T>));
  };
  for (int64_t j = 0; j < points; ++j) {
    const Point<T> z = Point<T>::at(strip, j);
    if (pairs) {
      put(2 * j, z.re);
      put(2 * j + 1, z.im);
    } else {
      put(j, weights != nullptr ? z.times_conjugate(Point<T>::constant(weights, j)).re : z.re);
    }
  }
}

// The formula of ops::mirror_roots, for the inner bins.
template <bool back, class T>
ALWAYS_INLINE void mirror(const T* roots, int64_t pairs, T factor, const T* from,
                          const int32_t* slots, T* to) {
  for (int64_t k = 1; 2 * k <= pairs; ++k) {
    const Point<T> near = Point<T>::at(from, k) * factor;
    const Point<T> far = Point<T>::at(from, pairs - k).conjugate() * factor;
    const Point<T> root = Point<T>::constant(roots, k);
    const Point<T> turned = back ? (near - far).times_conjugate(root) : (near - far) * root;
    (near + far + turned).put(to, back ? slots[k] : k);
    (near + far - turned).conjugate().put(to, back ? slots[pairs - k] : pairs - k);
  }
}

template <class T>
void to_bins(const RealLine<T>& line, T* strip) {
  const int64_t last = line.length / 2;
  const Point<T> first = Point<T>::at(strip, 0);
  if (line.length % 2 == 0) {
    mirror<false>(line.mirror_roots, last, line.inner_weight / 2, strip, nullptr, strip);
    Point<T>{first.re + first.im, Vec<T>{}}.put(strip, 0);
    Point<T>{first.re - first.im, Vec<T>{}}.put(strip, last);
    return;
  }
  Point<T>{first.re, Vec<T>{}}.put(strip, 0);
  if (line.twins) {
    Point<T>{first.im, Vec<T>{}}.put(strip, line.length);
    for (int64_t k = 1; k <= last; ++k) {
      const Point<T> near = Point<T>::at(strip, k) * (line.inner_weight / 2);
      const Point<T> far =
          Point<T>::at(strip, line.length - k).conjugate() * (line.inner_weight / 2);
      (near + far).put(strip, k);
      Point<T>{near.im - far.im, far.re - near.re}.put(strip, line.length - k);
    }
    return;
  }
  for (int64_t k = 1; line.inner_weight != 1 && k <= last; ++k) {
    (Point<T>::at(strip, k) * line.inner_weight).put(strip, k);
  }
}

template <class T>
void from_bins(const RealLine<T>& line, const T* bins, const int32_t* slots, T* strip) {
  const int64_t last = line.length / 2;
  const Vec<T> first = Point<T>::at(bins, 0).re;
  if (line.length % 2 == 0) {
    const Vec<T> highest = Point<T>::at(bins, last).re;
    Point<T>{first + highest, first - highest}.put(strip, slots[0]);
    return mirror<true>(line.mirror_roots, last, line.inner_weight, bins, slots, strip);
  }
  const auto twin = [&](int64_t k) INLINE_LAMBDA {
    return line.twins ? Point<T>::at(bins, line.length - k) : Point<T>{};
  };
  Point<T>{first, twin(0).re}.put(strip, slots[0]);
  for (int64_t k = 1; k <= last; ++k) {
    const Point<T> own = Point<T>::at(bins, k) * line.inner_weight;
    const Point<T> other = twin(k) * line.inner_weight;
    own.plus_i_times(other).put(strip, slots[k]);
    own.minus_i_times(other).conjugate().put(strip, slots[line.length - k]);
  }
}

// z / |z| and 1 / |z|, which are 0 where z is.
template <class T>
struct Direction {
  Point<T> sign;
  Vec<T> inverse_modulus;
};

template <class T>
ALWAYS_INLINE Direction<T> direction_of(Point<T> z) {
  constexpr T tiny = sizeof(T) == 4 ? T(0x1p-90) : T(0x1p-600);
  constexpr T huge = 1 / tiny;
  Vec<T> square = z.re * z.re + z.im * z.im;
  Vec<T> factor = splat(T(1));
  if (const auto extreme = (square < tiny) | (square > huge); any(extreme)) {
    // A power of two brings the square back into range. The other lanes keep their bits.
    factor = square < tiny ? splat(huge) : square > huge ? splat(tiny) : factor;
    z = z * factor;
    square = extreme ? z.re * z.re + z.im * z.im : square;
    square = square == 0 ? splat(Real<T>::infinity) : square;
  }
  const Vec<T> inverse = 1 / sqrt(square);
  return {z * inverse, inverse * factor};
}

template <class T>
void project(const T* x, const T* modulus, bool residual, int64_t points, const int32_t* slots,
             T* to) {
  map(points, slots, to, [&](int64_t j) INLINE_LAMBDA {
    const Point<T> z = Point<T>::at(x, j);
    const Point<T> projected = direction_of(z).sign * load(modulus + j * Point<T>::size);
    return residual ? z - projected : projected;
  });
}

template <class T>
void project_gradient(const T* x, const T* dy, T* modulus, bool residual, int64_t points,
                      const int32_t* slots, T* to) {
  map(points, slots, to, [&](int64_t j) INLINE_LAMBDA {
    const auto [sign, inverse_modulus] = direction_of(Point<T>::at(x, j));
    const auto [along, across] = Point<T>::at(dy, j).times_conjugate(sign);
    const Vec<T> gain = load(modulus + j * Point<T>::size) * inverse_modulus;
    store(modulus + j * Point<T>::size, residual ? -along : along);
    const Point<T> gradient = Point<T>{-sign.im, sign.re} * (across * gain);
    return residual ? Point<T>::at(dy, j) - gradient : gradient;
  });
}

}  // namespace

template <class T>
template <Isa>
StripKernels<T> StripKernels<T>::built_for() {
  return {cpu::read<T>,       cpu::write<T>,    cpu::read_real<T>, cpu::write_real<T>,
          cpu::from_reals<T>, cpu::to_reals<T>, cpu::to_bins<T>,   cpu::from_bins<T>,
          cpu::multiply<T>,   cpu::weigh<T>,    cpu::project<T>,   cpu::project_gradient<T>};
}
LAMINA_EMIT_KERNELS(StripKernels);

}  // namespace lamina::cpu
