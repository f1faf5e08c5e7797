// Each kernel reads a block once and in order, a few vectors at a time, so memory bandwidth is the
// limit. Where a term varies is decided at run time, by branches that never change their mind.
#include "cpu/norm/kernel.hpp"

#include "cpu/simd/activations.hpp"
#include "cpu/simd/groups.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t rows_at_once = 8;

// How far ahead to ask for a matrix. Past the end of one channel's row lie the next channels.
template <class T>
int64_t lookahead(Per per, Matrix<T> matrix) {
  return greater(prefetch_distance<T>, per == Per::column ? rows_at_once * matrix.stride : 0);
}

template <class T, int n>
ALWAYS_INLINE void prefetch_inputs(const NormBlock<T>& block, Group<T, n> group, int64_t distance) {
  if (block.x.data != nullptr) group.prefetch(block.x, distance);
  if (block.dy.data != nullptr) group.prefetch(block.dy, distance);
  if (block.residual.data != nullptr) group.prefetch(block.residual, distance);
}

template <class T, int n>
ALWAYS_INLINE Vec<T> of_columns(const T* data, Group<T, n> group, int i) {
  return load(data + group.column + i * lanes<T>, group.count);
}

template <class T, int n>
ALWAYS_INLINE void fetch(Term<T> term, Group<T, n> group, Vec<T> (&values)[n]) {
  if (term.per == Per::column) {
    UNROLL for (int i = 0; i < n; ++i) values[i] = of_columns(term.data, group, i);
  } else {
    UNROLL for (int i = 0; i < n; ++i) values[i] =
        splat(term.data[term.per == Per::row ? group.row : 0]);
  }
}

template <class T, int n>
ALWAYS_INLINE void accumulate(const NormBlock<T>& block, Group<T, n> group, int i, Vec<T> centre,
                              Vec<T>& first, Vec<T>& second) {
  Vec<T> deviation[1] = {group.get(block.x, i) - centre};
  if constexpr (n == 1) group.pad(deviation, 0);
  const Vec<T> e = block.dy.data != nullptr ? group.get(block.dy, i) : deviation[0];
  first += e;
  second += e * deviation[0];
}

// One pair of sums for each run of `together` rows. A long row goes in stretches, so that one huge
// term does not swallow all that come after it.
template <class T>
void sum_rows(const NormBlock<T> block, int64_t together, const T* centre, T* first, T* second) {
  constexpr int64_t stretch = 64 * lanes<T>;
  for (int64_t top = 0; top < block.rows; top += together) {
    const Vec<T> centres = splat(*centre++);
    Vec<T> first_total{}, second_total{};
    for (int64_t row = top; row < top + together; ++row) {
      for (int64_t start = 0; start < block.columns; start += stretch) {
        Vec<T> firsts[2] = {};
        Vec<T> seconds[2] = {};
        for_each_group<T>(row, lesser(stretch, block.columns - start),
                          [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
                            group.column += start;
                            prefetch_inputs(block, group, prefetch_distance<T>);
                            UNROLL for (int i = 0; i < n; ++i)
                                accumulate(block, group, i, centres, firsts[i % 2], seconds[i % 2]);
                          });
        first_total += firsts[0] + firsts[1];
        second_total += seconds[0] + seconds[1];
      }
    }
    *first++ = sum_of_lanes(first_total);
    *second++ = sum_of_lanes(second_total);
  }
}

// The sums stay in registers for a few rows: for more, the prefetcher would lose track.
template <class T>
void sum_columns(const NormBlock<T> block, const T* centre, T* first, T* second) {
  const int64_t distance = lookahead(Per::column, block.x);
  for (int64_t top = 0; top < block.rows; top += rows_at_once) {
    const int64_t bottom = lesser(top + rows_at_once, block.rows);
    for_each_group<T>(top, block.columns, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
      Vec<T> firsts[n] = {};
      Vec<T> seconds[n] = {};
      for (; group.row < bottom; ++group.row) {
        prefetch_inputs(block, group, distance);
        UNROLL for (int i = 0; i < n; ++i)
            accumulate(block, group, i, of_columns(centre, group, i), firsts[i], seconds[i]);
      }
      UNROLL for (int i = 0; i < n; ++i) {
        group.set({first, 0}, i, top > 0 ? group.get({first, 0}, i) + firsts[i] : firsts[i]);
        group.set({second, 0}, i, top > 0 ? group.get({second, 0}, i) + seconds[i] : seconds[i]);
      }
    });
  }
}

template <class T>
void sum(const NormBlock<T>& block, Term<T> centre, T* first, T* second) {
  if (centre.per == Per::column) return sum_columns(block, centre.data, first, second);
  sum_rows(block, centre.per == Per::row ? 1 : block.rows, centre.data, first, second);
}

template <class T>
void sum_both_ways(const NormBlock<T>& given, const NormLine<T>& line, T* first, T* second,
                   T* dbias, T* dscale) {
  const NormBlock<T> block = given;
  const T* const factor = line.factor;
  for (int64_t row = 0; row < block.rows; ++row) {
    const T centre = line.centre.data[row], slope = line.slope.data[row];
    Vec<T> firsts[2] = {};
    Vec<T> seconds[2] = {};
    for_each_group<T>(row, block.columns, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
      prefetch_inputs(block, group, prefetch_distance<T>);
      UNROLL for (int i = 0; i < n; ++i) {
        Vec<T> standard[1] = {(group.get(block.x, i) - centre) * slope};
        if constexpr (n == 1) group.pad(standard, 0);
        const Vec<T> dy = group.get(block.dy, i), scaled = dy * of_columns(factor, group, i);
        firsts[i % 2] += scaled;
        seconds[i % 2] += scaled * standard[0];
        group.set({dbias, 0}, i, group.get({dbias, 0}, i) + dy);
        group.set({dscale, 0}, i, group.get({dscale, 0}, i) + dy * standard[0]);
      }
    });
    first[row] = sum_of_lanes(firsts[0] + firsts[1]);
    second[row] = sum_of_lanes(seconds[0] + seconds[1]);
  }
}

// Stores what compute(group, values) leaves in values.
template <class T, class Compute>
ALWAYS_INLINE void map_block(const NormBlock<T>& block, Per per, Matrix<T> result,
                             const Compute& compute) {
  const int64_t distance = lookahead(per, result);
  for (int64_t row = 0; row < block.rows; ++row) {
    for_each_group<T>(row, block.columns, [&]<int n>(Group<T, n> group) INLINE_LAMBDA {
      prefetch_inputs(block, group, distance);
      group.prefetch(result, distance);
      // Repeating some results is quicker than a masked store.
      if (group.count < lanes<T> && group.column > 0)
        group = {row, block.columns - lanes<T>, lanes<T>};
      Vec<T> values[n];
      compute(group, values);
      UNROLL for (int i = 0; i < n; ++i) group.set(result, i, values[i]);
    });
  }
}

template <class T, int n>
ALWAYS_INLINE void evaluate(const NormBlock<T>& block, const NormLine<T>& line, Group<T, n> group,
                            Vec<T> (&values)[n]) {
  Vec<T> centre[n], slope[n], offset[n];
  fetch(line.centre, group, centre);
  fetch(line.slope, group, slope);
  fetch(line.offset, group, offset);
  if (line.factor != nullptr) {
    UNROLL for (int i = 0; i < n; ++i) slope[i] *= of_columns(line.factor, group, i);
  }
  UNROLL for (int i = 0; i < n; ++i) values[i] =
      (group.get(block.x, i) - centre[i]) * slope[i] + offset[i];
  if (block.residual.data != nullptr) {
    UNROLL for (int i = 0; i < n; ++i) values[i] += group.get(block.residual, i);
  }
}

template <lamina_function function, class T>
[[gnu::noinline]] void normalise_with(const NormBlock<T> block, const NormLine<T> line, T parameter,
                                      Matrix<T> result) {
  map_block(block, line.centre.per, result,
            [&]<int n>(Group<T, n> group, Vec<T>(&values)[n]) INLINE_LAMBDA {
              evaluate(block, line, group, values);
              UNROLL for (int i = 0; i < n; ++i) values[i] =
                  activate<function>(values[i], splat(parameter));
            });
}

template <lamina_function function, class T>
[[gnu::noinline]] void gate_with(const NormBlock<T> block, const NormLine<T> line, T parameter,
                                 Matrix<T> result) {
  map_block(block, line.centre.per, result,
            [&]<int n>(Group<T, n> group, Vec<T>(&values)[n]) INLINE_LAMBDA {
              if (line.slope.data != nullptr) {
                evaluate(block, line, group, values);
              } else {
                UNROLL for (int i = 0; i < n; ++i) values[i] = group.get(block.x, i);
              }
              UNROLL for (int i = 0; i < n; ++i) {
                values[i] = activation_gradient<function>(group.get(block.dy, i), values[i],
                                                          splat(parameter));
              }
            });
}

template <class T>
void normalise(const NormBlock<T>& block, const NormLine<T>& line,
               const ops::Activation& activation, Matrix<T> result) {
  with_activation(activation.function, [&]<lamina_function function>() {
    normalise_with<function>(block, line, T(activation.parameter), result);
  });
}

template <class T>
void gate(const NormBlock<T>& block, const NormLine<T>& line, const ops::Activation& activation,
          Matrix<T> result) {
  with_activation(activation.function, [&]<lamina_function function>() {
    gate_with<function>(block, line, T(activation.parameter), result);
  });
}

template <class T>
void differentiate(const NormBlock<T>& given, const NormLine<T>& given_line, Term<T> gain,
                   Matrix<T> result) {
  const NormBlock<T> block = given;
  const NormLine<T> line = {given_line.centre, given_line.slope, given_line.offset};
  const T* const factor = given_line.factor;
  map_block(block, gain.per, result,
            [&]<int n>(Group<T, n> group, Vec<T>(&values)[n]) INLINE_LAMBDA {
              Vec<T> gains[n];
              fetch(gain, group, gains);
              if (factor != nullptr) {
                UNROLL for (int i = 0; i < n; ++i) gains[i] *= of_columns(factor, group, i);
              }
              UNROLL for (int i = 0; i < n; ++i) values[i] = Vec<T>{};
              if (block.x.data != nullptr) evaluate(block, line, group, values);
              UNROLL for (int i = 0; i < n; ++i) values[i] += group.get(block.dy, i) * gains[i];
            });
}

template <class T>
void pack_gates(const T* inputs, int64_t bytes, const ops::Activation& activation, T* packed) {
  using Eight = Vec<T, 8>;
  with_activation(activation.function, [&]<lamina_function function>() {
    if constexpr (ops::Activation{function}.has_two_slopes()) {
      const Eight bits = {1, 2, 4, 8, 16, 32, 64, 128};
      for (int64_t i = 0; i < bytes; ++i) {
        packed[i] =
            sum_of_lanes(activation_gradient<function>(bits, load<T, 8>(inputs + 8 * i), Eight{}));
      }
    }
  });
}

template <class T>
void unpack_gates(const T* packed, int64_t bytes, T* inputs) {
  const Vec<int32_t, 8> places = {0, 1, 2, 3, 4, 5, 6, 7};
  for (int64_t i = 0; i < bytes; ++i) {
    store(inputs + 8 * i, convert<T>(((static_cast<int32_t>(packed[i]) >> places) & 1) * 2 - 1));
  }
}

}  // namespace

template <class T>
template <Isa>
NormKernels<T> NormKernels<T>::built_for() {
  return {cpu::sum<T>,           cpu::sum_both_ways<T>, cpu::normalise<T>,   cpu::gate<T>,
          cpu::differentiate<T>, cpu::pack_gates<T>,    cpu::unpack_gates<T>};
}
LAMINA_EMIT_KERNELS(NormKernels);

}  // namespace lamina::cpu
