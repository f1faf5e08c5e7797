// Each kernel reads a block once and in order, with the activation inside its loop, so memory
// bandwidth is the limit.
#include "cpu/norm/kernel.hpp"

#include "cpu/simd/activations.hpp"
#include "cpu/simd/real_rows.hpp"

namespace lamina::cpu {
namespace {

constexpr int64_t rows_at_once = 8;
// A long row is summed in stretches, so that one huge term does not swallow all that come after it.
template <class T>
constexpr int64_t stretch = 64 * lanes<T>;

// How the terms lie: by columns; by rows or once for all; or both ways, with a factor.
enum class Form { columns, rows, both };

// One vector's place in a block.
template <class T>
struct Spot {
  int64_t row, column;
  int count;

  ALWAYS_INLINE int64_t in(Numbers<T> matrix) const { return row * matrix.stride + column; }
  ALWAYS_INLINE Vec<T> get(Numbers<T> matrix) const {
    return load_reals(matrix, in(matrix), count);
  }
  ALWAYS_INLINE Vec<T> get(const T* by_columns) const { return load(by_columns + column, count); }
  ALWAYS_INLINE void add(T* by_columns, Vec<T> value) const {
    store(by_columns + column, get(by_columns) + value, count);
  }
  ALWAYS_INLINE void prefetch(Numbers<T> matrix, int64_t distance) const {
    __builtin_prefetch(part_at(matrix, in(matrix) + distance), 0, 2);
  }
  // With 0 in the unused lanes.
  ALWAYS_INLINE Vec<T> padded(Vec<T> value) const {
    return count == lanes<T> ? value : first_lanes<T>(count) ? value : Vec<T>{};
  }
};

// A term within one row.
template <class T, bool by_columns>
class Term {
 public:
  ALWAYS_INLINE Term(const T* data, Per per, int64_t row) : data_(data) {
    if (!by_columns && data != nullptr) value_ = splat(data[per == Per::row ? row : 0]);
  }
  ALWAYS_INLINE Vec<T> at(Spot<T> spot) const { return by_columns ? spot.get(data_) : value_; }

 private:
  const T* data_;
  Vec<T> value_{};
};

// The steps of the formula within one row.
template <class T, lamina_function function, Form form>
class Row {
 public:
  ALWAYS_INLINE Row(const NormBlock<T>& block, int64_t row)
      : block_(block),
        centre_(block.centre, block.per, row),
        gain_(block.gain, block.per, row),
        bias_(block.bias, block.per, row),
        parameter_(splat(T(block.activation.parameter))) {}

  ALWAYS_INLINE Vec<T> deviation(Spot<T> spot) const {
    return spot.get(block_.x) - centre_.at(spot);
  }
  ALWAYS_INLINE Vec<T> gain(Spot<T> spot) const {
    return form == Form::both ? gain_.at(spot) * spot.get(block_.factor) : gain_.at(spot);
  }
  ALWAYS_INLINE Vec<T> line(Spot<T> spot) const {
    return deviation(spot) * gain(spot) + bias_.at(spot);
  }
  ALWAYS_INLINE Vec<T> y(Spot<T> spot) const {
    Vec<T> z = line(spot);
    if (block_.residual.data != nullptr) z += spot.get(block_.residual);
    return activate<function>(z, parameter_);
  }
  ALWAYS_INLINE Vec<T> g(Spot<T> spot) const {
    if constexpr (function == LAMINA_COPY) return spot.get(block_.dy);
    return activation_gradient<function>(spot.get(block_.dy), line(spot), parameter_);
  }

 private:
  const NormBlock<T>& block_;
  Term<T, form == Form::columns> centre_, gain_;
  Term<T, form != Form::rows> bias_;
  Vec<T> parameter_;
};

// Calls body.operator()<function, form>().
template <class T, class Body>
ALWAYS_INLINE void with_form(const NormBlock<T>& block, const Body& body) {
  if (block.factor != nullptr) return body.template operator()<LAMINA_COPY, Form::both>();
  with_activation(block.activation.function, [&]<lamina_function function>() {
    if (block.per == Per::column) return body.template operator()<function, Form::columns>();
    body.template operator()<function, Form::rows>();
  });
}

// How far ahead to ask for a matrix. Past the end of one channel's row lie the next channels. A
// block of whole rows is worked on several times, and meanwhile asks for the next block.
template <Form form, class T>
int64_t lookahead(const NormBlock<T>& block, Numbers<T> matrix) {
  const int64_t rows = form == Form::both ? block.rows : form == Form::columns ? rows_at_once : 0;
  return greater(prefetch_distance<T>, rows * matrix.stride);
}

// Of terms, and of their products with other factors.
template <class T>
struct Sums {
  Vec<T> first{}, second{};

  ALWAYS_INLINE void add(Vec<T> term, Vec<T> factor) {
    first += term;
    second += term * factor;
  }
  ALWAYS_INLINE void add(const Sums& other) {
    first += other.first;
    second += other.second;
  }
};

// Adds to total what add(spot, sums) adds for each vector of a row, in two chains.
template <class T, class Add>
ALWAYS_INLINE void sum_row(int64_t row, int64_t columns, Sums<T>& total, const Add& add) {
  constexpr int64_t pair = 2 * lanes<T>;
  int64_t column = 0;
  while (column + pair <= columns) {
    Sums<T> even, odd;
    for (const int64_t end = lesser(column + stretch<T>, columns); column + pair <= end;
         column += pair) {
      add({row, column, lanes<T>}, even);
      add({row, column + lanes<T>, lanes<T>}, odd);
    }
    even.add(odd);
    total.add(even);
  }
  for (; column < columns; column += lanes<T>)
    add({row, column, static_cast<int>(lesser(lanes<T>, columns - column))}, total);
}

template <bool backward, class T, class Steps>
ALWAYS_INLINE void accumulate(const NormBlock<T>& block, const Steps& steps, Spot<T> spot,
                              int64_t distance, Sums<T>& sums) {
  spot.prefetch(block.x, distance);
  const Vec<T> deviation = spot.padded(steps.deviation(spot));
  if constexpr (backward) {
    spot.prefetch(block.dy, distance);
    sums.add(spot.padded(steps.g(spot)), deviation);
  } else {
    sums.add(deviation, deviation);
  }
}

template <lamina_function function, bool backward, class T>
[[gnu::noinline]] void sum_rows(const NormBlock<T> block, T* first, T* second) {
  const int64_t together = block.per == Per::row ? 1 : block.rows;
  for (int64_t top = 0; top < block.rows; top += together) {
    const Row<T, function, Form::rows> steps(block, top);
    Sums<T> total;
    for (int64_t row = top; row < top + together; ++row) {
      sum_row(row, block.columns, total, [&](Spot<T> spot, Sums<T>& sums) INLINE_LAMBDA {
        accumulate<backward>(block, steps, spot, prefetch_distance<T>, sums);
      });
    }
    *first++ = sum_of_lanes(total.first);
    *second++ = sum_of_lanes(total.second);
  }
}

// The sums stay in registers for a few rows: for more, the prefetcher would lose track.
template <lamina_function function, bool backward, class T>
[[gnu::noinline]] void sum_columns(const NormBlock<T> block, T* first, T* second) {
  const int64_t distance = lookahead<Form::columns>(block, block.x);
  const Row<T, function, Form::columns> steps(block, 0);
  for (int64_t top = 0; top < block.rows; top += rows_at_once) {
    const int64_t bottom = lesser(top + rows_at_once, block.rows);
    for_each_vector<T>(block.columns, [&](int64_t column, int count) INLINE_LAMBDA {
      Spot<T> spot{top, column, count};
      Sums<T> sums;
      for (; spot.row < bottom; ++spot.row)
        accumulate<backward>(block, steps, spot, distance, sums);
      if (top > 0) sums.add({spot.get(first), spot.get(second)});
      store(first + column, sums.first, count);
      store(second + column, sums.second, count);
    });
  }
}

template <class T>
void sum(const NormBlock<T>& block, T* first, T* second) {
  const auto run = [&]<lamina_function function, bool backward>() {
    if (block.per == Per::column) return sum_columns<function, backward>(block, first, second);
    sum_rows<function, backward>(block, first, second);
  };
  if (block.dy.data == nullptr) return run.template operator()<LAMINA_COPY, false>();
  with_activation(block.activation.function,
                  [&]<lamina_function function>() { run.template operator()<function, true>(); });
}

// Stores compute(spot) for each vector of a row. Repeating some is quicker than a masked store.
template <class T, class Compute>
ALWAYS_INLINE void map_row(int64_t row, int64_t columns, Numbers<T> result,
                           const Compute& compute) {
  const auto at = [&](Spot<T> spot) INLINE_LAMBDA {
    store_reals(result, spot.in(result), compute(spot), spot.count);
  };
  if (columns < lanes<T>) return at({row, 0, static_cast<int>(columns)});
  for (int64_t column = 0; column < columns; column += lanes<T>)
    at({row, lesser(column, columns - lanes<T>), lanes<T>});
}

template <lamina_function function, Form form, class T>
[[gnu::noinline]] void normalise_as(const NormBlock<T> block, Numbers<T> result) {
  const int64_t distance = lookahead<form>(block, result);
  for (int64_t row = 0; row < block.rows; ++row) {
    const Row<T, function, form> steps(block, row);
    map_row(row, block.columns, result, [&](Spot<T> spot) INLINE_LAMBDA {
      if (form != Form::both) spot.prefetch(block.x, distance);
      if (block.residual.data != nullptr) spot.prefetch(block.residual, distance);
      spot.prefetch(result, distance);
      return steps.y(spot);
    });
  }
}

template <lamina_function function, Form form, class T>
[[gnu::noinline]] void differentiate_as(const NormBlock<T> block, const T* slope, const T* offset,
                                        Numbers<T> result) {
  const int64_t distance = lookahead<form>(block, result);
  for (int64_t row = 0; row < block.rows; ++row) {
    const Row<T, function, form> steps(block, row);
    const Term<T, form == Form::columns> slopes(slope, block.per, row),
        offsets(offset, block.per, row);
    map_row(row, block.columns, result, [&](Spot<T> spot) INLINE_LAMBDA {
      if (form != Form::both) spot.prefetch(block.x, distance);
      spot.prefetch(block.dy, distance);
      spot.prefetch(result, distance);
      const Vec<T> direct = steps.g(spot) * steps.gain(spot);
      return slope == nullptr
                 ? direct
                 : direct + (steps.deviation(spot) * slopes.at(spot) + offsets.at(spot));
    });
  }
}

template <class T>
void first_values(const NormBlock<T>& block, int64_t count, T* values) {
  for (int64_t i = 0; i < count; ++i)
    values[i] = load_reals(block.x, block.per == Per::row ? i * block.x.stride : i, 1)[0];
}

template <class T>
void normalise(const NormBlock<T>& block, Numbers<T> result) {
  with_form(block, [&]<lamina_function function, Form form>() {
    normalise_as<function, form>(block, result);
  });
}

template <class T>
void differentiate(const NormBlock<T>& block, const T* slope, const T* offset, Numbers<T> result) {
  with_form(block, [&]<lamina_function function, Form form>() {
    differentiate_as<function, form>(block, slope, offset, result);
  });
}

template <class T>
void measure_rows(const NormBlock<T>& given, bool centred, T epsilon, T* mean, T* inverse_std) {
  const NormBlock<T> block = given;
  const T per_column = 1 / static_cast<T>(block.columns);
  for (int64_t row = 0; row < block.rows; ++row) {
    Sums<T> total;
    sum_row(row, centred ? block.columns : 0, total,
            [&](Spot<T> spot, Sums<T>& sums) INLINE_LAMBDA { sums.first += spot.get(block.x); });
    mean[row] = sum_of_lanes(total.first) * per_column;
  }
  // The first sum finds what rounding that mean lost.
  const int64_t distance = lookahead<Form::both>(block, block.x);
  for (int64_t row = 0; row < block.rows; ++row) {
    const T centre = mean[row];
    Sums<T> total;
    sum_row(row, block.columns, total, [&](Spot<T> spot, Sums<T>& sums) INLINE_LAMBDA {
      spot.prefetch(block.x, distance);
      const Vec<T> deviation = spot.padded(spot.get(block.x) - centre);
      sums.add(deviation, deviation);
    });
    const T shift = centred ? sum_of_lanes(total.first) * per_column : 0;
    mean[row] = centre + shift;
    inverse_std[row] = sum_of_lanes(total.second) * per_column - shift * shift;
  }
  for_each_vector<T>(block.rows, [&](int64_t row, int count) INLINE_LAMBDA {
    store(inverse_std + row, 1 / sqrt(relu(load(inverse_std + row, count)) + epsilon), count);
  });
}

template <class T>
void sum_both_ways(const NormBlock<T>& given, T* first, T* second, T* dbias, T* dscale) {
  const NormBlock<T> block = given;
  const int64_t distance = lookahead<Form::both>(block, block.x);
  for (int64_t row = 0; row < block.rows; ++row) {
    const T centre = block.centre[row], gain = block.gain[row];
    Sums<T> total;
    sum_row(row, block.columns, total, [&](Spot<T> spot, Sums<T>& sums) INLINE_LAMBDA {
      spot.prefetch(block.x, distance);
      const Vec<T> standard = spot.padded((spot.get(block.x) - centre) * gain),
                   dy = spot.get(block.dy);
      sums.add(dy * spot.get(block.factor), standard);
      spot.add(dbias, dy);
      spot.add(dscale, dy * standard);
    });
    first[row] = sum_of_lanes(total.first);
    second[row] = sum_of_lanes(total.second);
  }
}

template <class T>
void pack_gates(const T* inputs, int64_t bytes, lamina_function activation, T* packed) {
  using Eight = Vec<T, 8>;
  with_activation(activation, [&]<lamina_function function>() {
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
  return {cpu::first_values<T>, cpu::sum<T>,           cpu::normalise<T>,  cpu::differentiate<T>,
          cpu::measure_rows<T>, cpu::sum_both_ways<T>, cpu::pack_gates<T>, cpu::unpack_gates<T>};
}
LAMINA_EMIT_KERNELS(NormKernels);

}  // namespace lamina::cpu
