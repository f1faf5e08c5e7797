// Each kernel walks a tile that is in cache, one strip of pixels at a time, and keeps the strip's
// terms and sums in registers. An activation's arithmetic is the limit, or else loads. Only the two
// short sweeps are built for each activation; which terms they have is decided by branches that
// never change their mind.
#include "cpu/epilogue/kernel.hpp"

#include "cpu/simd/activations.hpp"
#include "ops/activation.hpp"

#define EACH(i) UNROLL for (int i = 0; i < n; ++i)

namespace lamina::cpu {
namespace {

// A place in a strip of one matrix.
template <class T>
struct Cursor {
  T* data;  // null for an absent matrix
  int64_t step;
  int64_t ahead;  // to what the next tile reads

  explicit operator bool() const { return data != nullptr; }

  template <int n>
  ALWAYS_INLINE void get(Vec<T> (&values)[n], int count) const {
    EACH(i) values[i] = load(data + i * step, count);
  }
  // An activation's arithmetic fills the processor's queues, so that it sees no miss coming.
  template <int n>
  ALWAYS_INLINE void take(Vec<T> (&values)[n], int count) {
    get(values, count);
    EACH(i) __builtin_prefetch(data + i * step + ahead, 0, 2);
    data += n * step;
  }
  template <int n>
  ALWAYS_INLINE void put(const Vec<T> (&values)[n], int count) {
    EACH(i) store(data + i * step, values[i], count);
    data += n * step;
  }
};

// The same in a mask, where a vector has two bytes, one, or part of one.
template <class T>
struct MaskCursor {
  uint8_t* data;
  int64_t step;
  int64_t second;  // the distance to the byte of lanes 8 to 15, or 0 if they are not in use
  int64_t shift;

  explicit operator bool() const { return data != nullptr; }

  ALWAYS_INLINE Mask<T> take() {
    const unsigned bits = lanes<T> > 8 ? data[0] | data[second] << 8 : data[0] >> shift;
    data += step;
    return lanes_of_bits<T>(bits);
  }
  ALWAYS_INLINE void put(unsigned bits) {
    if (lanes < T >> 8) data[second] = static_cast<uint8_t>(bits >> 8);
    data[0] = static_cast<uint8_t>(lanes<T> < 8 && shift > 0 ? data[0] | bits << shift : bits);
    data += step;
  }
};

// Vectors that have the same channels: down some columns, or along a row.
template <class T>
struct Strip {
  ChannelBlock block;
  int64_t row, column;  // of the first
  int64_t vectors;
  int count;  // of the lanes in use

  ALWAYS_INLINE Cursor<T> in(Matrix<T> matrix) const {
    T* const first = matrix.data + (matrix.data != nullptr ? row * matrix.stride + column : 0);
    if (!block.columns_are_channels) return {first, lanes<T>, prefetch_distance<T>};
    return {first, matrix.stride, block.next * matrix.stride};
  }
  ALWAYS_INLINE MaskCursor<T> in(MaskBytes mask) const {
    return {mask.data + column / 8 * mask.column, mask.row, count > 8 ? mask.column : 0,
            column % 8};
  }
  // Zeros for an absent array.
  ALWAYS_INLINE Vec<T> of(const T* by_channel) const {
    if (by_channel == nullptr) return Vec<T>{};
    return block.columns_are_channels ? load(by_channel + column, count) : splat(by_channel[row]);
  }
  ALWAYS_INLINE void add_to(T* by_channel, Vec<T> sums) const {
    if (block.columns_are_channels) return store(by_channel + column, of(by_channel) + sums, count);
    by_channel[row] +=
        sum_of_lanes(count < lanes<T> ? first_lanes<T>(count) ? sums : Vec<T>{} : sums);
  }

  // Calls body(room for some vectors, count) until the strip ends. Several at once let an
  // activation's long chains overlap.
  template <class Body>
  ALWAYS_INLINE void walk(const Body& body) const {
    constexpr int many = vector_registers == 32 && sizeof(T) == 4 ? 4 : 2;
    Vec<T> several[many], one[1];
    int64_t left = vectors;
    for (; count == lanes<T> && left >= many; left -= many) body(several, lanes<T>);
    for (; left > 0; --left) body(one, count);
  }
};

template <class T, class Body>
ALWAYS_INLINE void for_each_strip(ChannelBlock block, const Body& body) {
  const bool down = block.columns_are_channels;
  for (int64_t row = 0; row < (down ? 1 : block.rows); ++row) {
    for (int64_t column = 0; column < block.columns;) {
      const int64_t left = block.columns - column;
      const int64_t across = down ? 1 : greater(1, left / lanes<T>);
      body(Strip<T>{block, row, column, down ? block.rows : across,
                    static_cast<int>(lesser(left, lanes<T>))});
      column += across * lanes<T>;
    }
  }
}

// The sums of e and of e * deviation.
template <class T>
struct Sums {
  Vec<T> first{}, second{};

  template <int n>
  ALWAYS_INLINE void add(const Vec<T> (&e)[n], const Vec<T> (&deviations)[n]) {
    // These wait for one another, but not for the sums so far.
    Vec<T> own_first = e[0], own_second = e[0] * deviations[0];
    UNROLL for (int i = 1; i < n; ++i) own_first += e[i], own_second += e[i] * deviations[i];
    first += own_first;
    second += own_second;
  }
  ALWAYS_INLINE void add_to(PartSums<T> part, const Strip<T>& strip) const {
    strip.add_to(part.first, first);
    strip.add_to(part.second, second);
  }
};

template <class T, int n>
ALWAYS_INLINE void add_residual(Cursor<T>& residual, Vec<T> (&values)[n], int count) {
  if (!residual) return;
  Vec<T> terms[n];
  residual.take(terms, count);
  EACH(i) values[i] += terms[i];
}

template <lamina_function function>
constexpr bool may_have_mask = ops::Activation{function}.has_two_slopes();

template <class T, lamina_function function>
void forward(const EpilogueTile<T>& tile) {
  for_each_strip<T>(tile.block, [&](const Strip<T>& strip) INLINE_LAMBDA {
    const bool has_line = tile.lines.slope != nullptr;
    const Vec<T> slope = strip.of(tile.lines.slope), offset = strip.of(tile.lines.offset);
    const Vec<T> parameter = splat(tile.parameter);
    Cursor<T> results = strip.in(tile.values), residual = strip.in(tile.residual);
    Cursor<T> saved = strip.in(tile.saved);
    MaskCursor<T> mask = strip.in(tile.mask);
    strip.walk([&]<int n>(Vec<T>(&values)[n], int count) INLINE_LAMBDA {
      results.get(values, count);
      if (has_line) {
        EACH(i) values[i] = values[i] * slope + offset;
      }
      add_residual(residual, values, count);
      if (saved) saved.put(values, count);
      if (may_have_mask<function> && mask) {
        EACH(i) {
          // With a parameter of 0, the two slopes are 1 and 0.
          const Vec<T> passes = activation_gradient<function>(splat<T>(1), values[i], Vec<T>{});
          mask.put(bits_of_nonzero_lanes(passes));
        }
      }
      EACH(i) values[i] = activate<function>(values[i], parameter);
      results.put(values, count);
    });
  });
}

template <class T, lamina_function function>
void mirror(const EpilogueTile<T>& tile) {
  for_each_strip<T>(tile.block, [&](const Strip<T>& strip) INLINE_LAMBDA {
    const Vec<T> centre = strip.of(tile.lines.centre), parameter = splat(tile.parameter);
    const Vec<T> slope = strip.of(tile.lines.slope), offset = strip.of(tile.lines.offset);
    Cursor<T> results = strip.in(tile.values), residual = strip.in(tile.residual);
    Cursor<T> saved = strip.in(tile.saved), norm_x = strip.in(tile.norm_x);
    MaskCursor<T> mask = strip.in(tile.mask);
    Sums<T> sums;
    strip.walk([&]<int n>(Vec<T>(&values)[n], int count) INLINE_LAMBDA {
      results.get(values, count);
      add_residual(residual, values, count);
      Vec<T> deviations[n] = {}, z[n];
      if (norm_x) {
        norm_x.take(deviations, count);
        EACH(i) deviations[i] -= centre;
      }
      if (may_have_mask<function> && mask) {
        // Each activation that has a mask passes the gradient at 1, and not at -1.
        EACH(i) z[i] = mask.take() ? splat<T>(1) : splat<T>(-1);
      } else if (saved) {
        saved.take(z, count);
      } else {
        EACH(i) z[i] = deviations[i] * slope + offset;
      }
      EACH(i) values[i] = activation_gradient<function>(values[i], z[i], parameter);
      results.put(values, count);
      sums.add(values, deviations);
    });
    if (tile.part.first != nullptr) sums.add_to(tile.part, strip);
  });
}

template <class T>
typename EpilogueKernels<T>::Sweep sweep_for(lamina_function activation, bool mirrored) {
  return with_activation(activation, [&]<lamina_function function>() {
    return mirrored ? &mirror<T, function> : &forward<T, function>;
  });
}

template <class T>
void add_moments(ChannelBlock block, Matrix<T> values, PartSums<T> part) {
  for_each_strip<T>(block, [&](const Strip<T>& strip) INLINE_LAMBDA {
    const Vec<T> centre = strip.of(part.centre);
    Cursor<T> results = strip.in(values);
    Sums<T> sums;
    strip.walk([&]<int n>(Vec<T>(&deviations)[n], int count) INLINE_LAMBDA {
      results.get(deviations, count);
      results.data += n * results.step;
      EACH(i) deviations[i] -= centre;
      sums.add(deviations, deviations);
    });
    sums.add_to(part, strip);
  });
}

}  // namespace

template <class T>
template <Isa>
EpilogueKernels<T> EpilogueKernels<T>::built_for() {
  return {cpu::sweep_for<T>, cpu::add_moments<T>};
}
LAMINA_EMIT_KERNELS(EpilogueKernels);

}  // namespace lamina::cpu
