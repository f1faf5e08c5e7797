// Both passes are weighted sums. Along the channels, each result is summed at once. Along the
// columns, a frame is resized one axis at a time, within the cache: first the depth, and the
// columns by permuting vectors, which is the slower step and so is done where there are fewer rows.
// Memory bandwidth is the limit.
#include "cpu/resize/kernel.hpp"

#include "cpu/simd/run_walk.hpp"

namespace lamina::cpu {
namespace {

template <class T>
ALWAYS_INLINE Vec<T> permute(Vec<T> value, const std::int32_t* words) {
#ifdef __AVX512F__
  return bits_as<Vec<T>>(
      _mm512_maskz_permutexvar_ps(0xffff, bits_as<__m512i>(load(words)), bits_as<__m512>(value)));
#elif defined(__AVX2__)
  return bits_as<Vec<T>>(
      _mm256_permutevar8x32_ps(bits_as<__m256>(value), bits_as<__m256i>(load(words))));
#else
  constexpr int per_lane = sizeof(T) / 4;
  Vec<T> picked{};
  UNROLL
  for (int i = 0; i < lanes<T>; ++i) picked[i] = value[words[i * per_lane] / per_lane];
  return picked;
#endif
}

// The next frame's source and result are fetched evenly, half in each of this frame's two steps.
struct NextFrame {
  struct Bytes {
    const void* first;
    int64_t begin, size;
  } source, result;

  NextFrame second_half() const {
    return {{source.first, source.size / 2, source.size},
            {result.first, result.size / 2, result.size}};
  }
  // Makes each later fetch take one of this many parts of a half.
  void cut(int64_t parts) {
    source.size = source.size / (2 * parts) + 1;
    result.size = result.size / (2 * parts) + 1;
  }
  ALWAYS_INLINE void fetch() {
    prefetch(source.first, source.begin, source.size);
    prefetch(result.first, result.begin, result.size);
    source.begin += source.size;
    result.begin += result.size;
  }
};

// Several rows share each pick. Rows that are narrower than a vector take the slower moves.
template <class T, bool narrow>
__attribute__((noinline)) void resize_columns(ColumnPicks<T> table, int64_t rows, int64_t columns,
                                              Matrix<T> from, Matrix<T> to, NextFrame next) {
  constexpr int together = 4;
  const int from_count =
      narrow ? static_cast<int>(lesser(table.source_columns, lanes<T>)) : lanes<T>;
  const int to_count = narrow ? static_cast<int>(lesser(columns, lanes<T>)) : lanes<T>;
  const Vec<T> negative_zero = splat(T(-0.0));  // the only number that adds nothing
  next.cut((rows + together - 1) / together * ((columns + lanes<T> - 1) / lanes<T>));
  for (int64_t first = 0; first < rows; first += together) {
    const T* sources[together];
    T* results[together];
    Vec<T> sums[together];
    UNROLL
    for (int i = 0; i < together; ++i) {
      const int64_t row = lesser(first + i, rows - 1);
      sources[i] = from.data + row * from.stride;
      results[i] = to.data + row * to.stride;
      sums[i] = negative_zero;
    }
    for (int64_t step = 0; step < table.count; ++step) {
      const Pick<T>& pick = table.picks[step];
      const PickPlace place = table.places[step];
      const Vec<T> weights = load(pick.weights);
      UNROLL
      for (int i = 0; i < together; ++i) {
        const Vec<T> taps = permute<T>(load(sources[i] + place.source, from_count), pick.words);
        sums[i] += weights * (weights != 0 ? taps : Vec<T>{});
      }
      if (place.result < 0) continue;
      next.fetch();
      UNROLL
      for (int i = 0; i < together; ++i) {
        store(results[i] + place.result, sums[i], to_count);
        sums[i] = negative_zero;
      }
    }
  }
}

// Sums a few rows, whose count is fixed so that their weights stay in registers, or any if it is 0.
template <int fixed_count, class T>
ALWAYS_INLINE void sum_rows(Matrix<T> from, const T* shared_weights, int64_t count, T* to,
                            int64_t columns) {
  T held[fixed_count + 1];
  UNROLL
  for (int r = 0; r < fixed_count; ++r) held[r] = shared_weights[r];
  const T* const weights = fixed_count > 0 ? held : shared_weights;
  const int64_t rows = fixed_count > 0 ? fixed_count : count;
  const auto sum_vector = [&](int64_t first, int size) INLINE_LAMBDA {
    Vec<T> sum = rows > 0 ? weights[0] * load(from.data + first, size) : Vec<T>{};
#pragma GCC unroll 4
    for (int64_t r = 1; r < rows; ++r)
      sum += weights[r] * load(from.data + r * from.stride + first, size);
    store(to + first, sum, size);
  };
  if (columns < lanes<T>) return sum_vector(0, static_cast<int>(columns));
  for (int64_t first = 0; first < columns - lanes<T>; first += lanes<T>)
    sum_vector(first, lanes<T>);
  sum_vector(columns - lanes<T>, lanes<T>);
}

template <class T>
__attribute__((noinline)) void resize_rows(RunAxis<T> rows, int64_t columns, Matrix<T> from,
                                           Matrix<T> to, NextFrame next) {
  next.cut(rows.size);
  for (int64_t h = 0; h < rows.size; ++h) {
    const Run run = rows.runs[h];
    const Matrix<T> taps{from.data + run.first * from.stride, from.stride};
    const T* const weights = rows.weights + run.index;
    T* const result = to.data + h * to.stride;
    next.fetch();
    switch (run.count) {
      case 1:
        sum_rows<1>(taps, weights, 1, result, columns);
        break;
      case 2:
        sum_rows<2>(taps, weights, 2, result, columns);
        break;
      case 3:
        sum_rows<3>(taps, weights, 3, result, columns);
        break;
      case 4:
        sum_rows<4>(taps, weights, 4, result, columns);
        break;
      default:
        sum_rows<0>(taps, weights, run.count, result, columns);
    }
  }
}

// What one frame of the result is made from: a frame of the source, or a blend of several.
template <class T>
ALWAYS_INLINE Matrix<T> source_frame(const RunBox<T>& box, const ColumnPicks<T>& table,
                                     const Site& site) {
  const Matrix<T> first{site.first_tap_in(box.source), box.source.h};
  const T* const weights = box.frames.weights + site.frame.index;
  if (site.frame.count == 1 && weights[0] == 1) return first;
  const Matrix<T> blended{table.blended, table.source_columns};
  for (int64_t h = 0; h < table.source_rows; ++h) {
    sum_rows<0>(Matrix<T>{first.data + h * first.stride, box.source.d}, weights, site.frame.count,
                blended.data + h * blended.stride, table.source_columns);
  }
  return blended;
}

template <class T>
ALWAYS_INLINE void resize_frame(const RunBox<T>& box, const ColumnPicks<T>& table,
                                const Site& site) {
  constexpr int64_t bytes = sizeof(T);
  const int64_t columns = box.columns.size;
  const auto columns_step = lesser(table.source_columns, columns) < lanes<T>
                                ? resize_columns<T, true>
                                : resize_columns<T, false>;
  const Matrix<T> source = source_frame(box, table, site);
  const Matrix<T> result{site.in(box.result), box.result.h};
  const bool is_last = site.d + 1 == box.frames.size;
  const Site following =
      is_last ? Site{site.n, site.c + 1, 0, 0, 0, box.frames.runs[0], {}, {}}
              : Site{site.n, site.c, site.d + 1, 0, 0, {site.frame.first + site.frame.count, 0, 0},
                     {},     {}};
  const NextFrame next{
      {following.first_tap_in(box.source), 0, table.source_rows * table.source_columns * bytes},
      {following.in(box.result), 0, box.rows.size * columns * bytes}};
  if (table.source_rows <= box.rows.size) {
    const Matrix<T> between{table.between, columns};
    if (table.source_rows > 0)
      columns_step(table, table.source_rows, columns, source, between, next);
    resize_rows(box.rows, columns, between, result, next.second_half());
  } else {
    const Matrix<T> between{table.between, table.source_columns};
    resize_rows(box.rows, table.source_columns, source, between, next);
    columns_step(table, box.rows.size, columns, between, result, next.second_half());
  }
}

template <class T>
void along_columns(const RunBox<T>& box, const ColumnPicks<T>& table) {
  for (int64_t n = 0; n < box.images; ++n) {
    for (int64_t c = 0; c < box.channels; ++c) {
      for (int64_t d = 0; d < box.frames.size; ++d)
        resize_frame(box, table, {n, c, d, 0, 0, box.frames.runs[d], {}, {}});
    }
  }
}

}  // namespace

template <class T>
template <Isa>
ResizeKernels<T> ResizeKernels<T>::built_for() {
  return {walk_channels<WeightedSum, RunBox<T>>, cpu::along_columns<T>};
}
LAMINA_EMIT_KERNELS(ResizeKernels);

}  // namespace lamina::cpu
