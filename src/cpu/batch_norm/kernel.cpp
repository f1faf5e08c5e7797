// Both kernels read a block once and in order, with a few operations on each vector, so memory
// bandwidth is the limit.
#include "cpu/batch_norm/kernel.hpp"

#include "cpu/simd/groups.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t rows_at_once = 8;

// How far ahead to ask for a matrix. Past the end of one channel's row lie the next channels.
template <class T>
int64_t lookahead(const BatchNormBlock<T>& block, Matrix<T> matrix) {
  return greater(prefetch_distance<T>,
                 block.columns_are_channels ? rows_at_once * matrix.stride : 0);
}

template <class T, int n>
ALWAYS_INLINE void prefetch_inputs(const BatchNormBlock<T>& block, Group<T, n> group,
                                   int64_t distance) {
  if (block.x.data != nullptr) group.prefetch(block.x, distance);
  if (block.dy.data != nullptr) group.prefetch(block.dy, distance);
}

template <class T, int n>
ALWAYS_INLINE void accumulate(const BatchNormBlock<T>& block, Group<T, n> group, int i,
                              Vec<T> centre, Vec<T>& first, Vec<T>& second) {
  Vec<T> deviation[1] = {group.get(block.x, i) - centre};
  if constexpr (n == 1) group.pad(deviation, 0);
  const Vec<T> e = block.dy.data != nullptr ? group.get(block.dy, i) : deviation[0];
  first += e;
  second += e * deviation[0];
}

template <class T>
void sum_one_channel(const BatchNormBlock<T> block, T centre, T& first, T& second) {
  const int64_t distance = lookahead(block, block.x);
  Vec<T> firsts[4] = {};
  Vec<T> seconds[4] = {};
  for (int64_t row = 0; row < block.rows; ++row) {
    for_each_group<T>(row, block.columns, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
      prefetch_inputs(block, group, distance);
      UNROLL for (int i = 0; i < n; ++i)
          accumulate(block, group, i, splat(centre), firsts[i], seconds[i]);
    });
  }
  first = sum_of_lanes(firsts[0] + firsts[1] + (firsts[2] + firsts[3]));
  second = sum_of_lanes(seconds[0] + seconds[1] + (seconds[2] + seconds[3]));
}

// The sums stay in registers for a few rows: for more, the prefetcher would lose track.
template <class T>
void sum_columns(const BatchNormBlock<T> block, const T* centre, T* first, T* second) {
  const int64_t distance = lookahead(block, block.x);
  for (int64_t top = 0; top < block.rows; top += rows_at_once) {
    const int64_t bottom = lesser(top + rows_at_once, block.rows);
    for_each_group<T>(top, block.columns, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
      Vec<T> firsts[n] = {};
      Vec<T> seconds[n] = {};
      for (; group.row < bottom; ++group.row) {
        prefetch_inputs(block, group, distance);
        UNROLL for (int i = 0; i < n; ++i) {
          const Vec<T> centres = load(centre + group.column + i * lanes<T>, group.count);
          accumulate(block, group, i, centres, firsts[i], seconds[i]);
        }
      }
      UNROLL for (int i = 0; i < n; ++i) {
        group.set({first, 0}, i, top > 0 ? group.get({first, 0}, i) + firsts[i] : firsts[i]);
        group.set({second, 0}, i, top > 0 ? group.get({second, 0}, i) + seconds[i] : seconds[i]);
      }
    });
  }
}

template <class T>
void sum(const BatchNormBlock<T>& block, const T* centre, T* first, T* second) {
  if (block.columns_are_channels) return sum_columns(block, centre, first, second);
  sum_one_channel(block, *centre, *first, *second);
}

// coefficient(member, group, i) gives a vector of one member of the line.
template <class T, class Coefficient>
ALWAYS_INLINE void apply_with(const BatchNormBlock<T> block, Matrix<T> result,
                              const Coefficient& coefficient) {
  const int64_t distance = lookahead(block, result);
  for (int64_t row = 0; row < block.rows; ++row) {
    for_each_group<T>(row, block.columns, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
      prefetch_inputs(block, group, distance);
      group.prefetch(result, distance);
      // Repeating some results is quicker than a masked store.
      if (group.count < lanes<T> && group.column > 0)
        group = {row, block.columns - lanes<T>, lanes<T>};
      Vec<T> values[n] = {};
      if (block.x.data != nullptr) {
        UNROLL for (int i = 0; i < n; ++i) {
          const Vec<T> deviation = group.get(block.x, i) - coefficient(0, group, i);
          values[i] = deviation * coefficient(1, group, i) + coefficient(2, group, i);
        }
      }
      if (block.dy.data != nullptr) {
        UNROLL for (int i = 0; i < n; ++i) values[i] +=
            group.get(block.dy, i) * coefficient(3, group, i);
      }
      UNROLL for (int i = 0; i < n; ++i) group.set(result, i, values[i]);
    });
  }
}

template <class T>
void apply(const BatchNormBlock<T>& block, const BatchNormLine<T>& line, Matrix<T> result) {
  if (block.columns_are_channels) {
    T* const members[] = {line.centre, line.slope, line.offset, line.gain};
    apply_with(block, result, [&](int member, auto group, int i) INLINE_LAMBDA {
      return group.get({members[member], 0}, i);
    });
  } else {
    const T members[] = {*line.centre, *line.slope, *line.offset, *line.gain};
    apply_with(block, result,
               [&](int member, auto, int) INLINE_LAMBDA { return splat(members[member]); });
  }
}

}  // namespace

template <class T>
template <Isa>
BatchNormKernels<T> BatchNormKernels<T>::built_for() {
  return {cpu::sum<T>, cpu::apply<T>};
}
LAMINA_EMIT_KERNELS(BatchNormKernels);

}  // namespace lamina::cpu
