// Walks a RunBox. A Reducer says what to make of a block of taps, and a Lanes type says which
// results share its vectors. A block is walked once for several vectors, which hides latency
// and spreads the cost of the loops. The last vector of a row overlaps the one before it.
#pragma once

#include "cpu/lib/run_box.hpp"
#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
inline namespace LAMINA_ISA {

// Addresses past the tensor do no harm.
ALWAYS_INLINE void prefetch(const void* first, int64_t skipped_bytes, int64_t bytes) {
#pragma GCC unroll 4
  for (int64_t done = 0; done < bytes; done += 64)
    __builtin_prefetch(static_cast<const char*>(first) + skipped_bytes + done, 0, 2);
}

// The first result of a group of vectors.
struct Site {
  int64_t n, c, d, h, w;
  Run frame, row, column;

  ALWAYS_INLINE bool has_taps() const {
    return frame.count > 0 && row.count > 0 && column.count > 0;
  }
  template <class T>
  ALWAYS_INLINE T* in(const Planes<T>& planes) const {
    return planes.data + n * planes.n + c * planes.c + d * planes.d + h * planes.h + w * planes.w;
  }
  template <class T>
  ALWAYS_INLINE T* first_tap_in(const Planes<T>& planes) const {
    return planes.data + n * planes.n + c * planes.c + frame.first * planes.d +
           row.first * planes.h + column.first * planes.w;
  }
};

// The walks are compiled apart for images, whose loops over the frames then fold away.
template <bool volume, class T>
ALWAYS_INLINE int64_t frame_count(const RunBox<T>& box) {
  return volume ? box.frames.size : 1;
}
template <bool volume, class T>
ALWAYS_INLINE Run frame_run(const RunBox<T>& box, int64_t d) {
  return volume ? box.frames.runs[d] : Run{0, 1, 0};
}

// `vectors` vectors of neighbouring results whose taps are neighbours too. With a width of 1, V is
// the scalar. across_columns says that lanes differ in their column, and so in index and weight.
template <class T, int vectors, int width = lanes<T>, bool across = false>
struct Neighbours {
  using V = std::conditional_t<width == 1, T, Vec<T>>;
  static constexpr int count = vectors;
  static constexpr bool across_columns = across;

  int64_t starts[vectors];

  // size is how many results remain, at least width.
  ALWAYS_INLINE explicit Neighbours(int64_t size) {
    UNROLL
    for (int v = 0; v < vectors; ++v)
      starts[v] = 2 * v < vectors ? v * width : lesser(v * width, size - width);
  }

  // Along the columns, the walk does this.
  ALWAYS_INLINE void look_ahead(const T* first, int v) const {
    if (!across && width > 1 && v * vector_bytes % 64 == 0)
      prefetch(first + v * width + prefetch_distance<T>, 0, 1);
  }
  ALWAYS_INLINE V load_tap(const T* tap, int v) const {
    look_ahead(tap, v);
    V value;
    __builtin_memcpy(&value, tap + starts[v], sizeof value);
    return value;
  }
  // Brings what was made of taps into the order of the results.
  static ALWAYS_INLINE V in_order(V value) { return value; }
  ALWAYS_INLINE V load_result(const T* result, int v) const { return load_tap(result, v); }
  ALWAYS_INLINE void store_result(T* result, int v, V value) const {
    look_ahead(result, v);
    __builtin_memcpy(result + starts[v], &value, sizeof value);
  }
  ALWAYS_INLINE V load_weight(const T* weight, int v) const {
    return across ? load_tap(weight, v) : *weight - V{};
  }
};

// Calls body(lanes, first) on groups of vectors that cover [begin, end), which holds one or more.
template <template <int> class Lanes, int fewest, int width, class Body>
ALWAYS_INLINE void cover_with_lanes(int64_t begin, int64_t end, const Body& body) {
  for (; end - begin > 2 * width; begin += 4 * width) body(Lanes<4>(end - begin), begin);
  for (; begin < end; begin += fewest * width) {
    const int64_t first = lesser(begin, end - width);
    body(Lanes<fewest>(end - first), first);
  }
}

// One result at a time, in some columns of some planes of an image.
template <class Reducer, bool volume, class Box, class T = typename Box::Element>
__attribute__((noinline)) void walk_scalars(const Box& shared, int64_t n, int64_t first_channel,
                                            int64_t channels, int64_t begin, int64_t end) {
  if (begin == end) return;
  const Box box = shared;
  for (int64_t c = first_channel; c < first_channel + channels; ++c) {
    for (int64_t w = begin; w < end; ++w) {
      const Run column = box.columns.runs[w];
      for (int64_t d = 0; d < frame_count<volume>(box); ++d) {
        for (int64_t h = 0; h < box.rows.size; ++h)
          Reducer::run(box, {n, c, d, h, w, frame_run<volume>(box, d), box.rows.runs[h], column},
                       Neighbours<T, 1, 1>(1));
      }
    }
  }
}

template <class T>
struct ChannelLanes {
  template <int vectors>
  using Of = Neighbours<T, vectors>;
};

template <class Reducer, bool volume, class Box, class T = typename Box::Element>
void walk_channels_of(const Box& shared) {
  const Box box = shared;
  for (int64_t n = 0; n < box.images; ++n) {
    if (box.channels < lanes<T>) {
      walk_scalars<Reducer, volume>(shared, n, 0, box.channels, 0, box.columns.size);
      continue;
    }
    for (int64_t line = 0; line < frame_count<volume>(box) * box.rows.size; ++line) {
      const int64_t d = volume ? line / box.rows.size : 0, h = line - d * box.rows.size;
      const Run frame = frame_run<volume>(box, d), row = box.rows.runs[h];
      for (int64_t w = 0; w < box.columns.size; ++w) {
        const Run column = box.columns.runs[w];
        cover_with_lanes<ChannelLanes<T>::template Of, 2, lanes<T>>(
            0, box.channels, [&](const auto& group, int64_t c) INLINE_LAMBDA {
              Reducer::run(box, {n, c, d, h, w, frame, row, column}, group);
            });
      }
    }
  }
}

template <class Reducer, class Box>
void walk_channels(const Box& box) {
  box.volume ? walk_channels_of<Reducer, true>(box) : walk_channels_of<Reducer, false>(box);
}

// Calls body(tap, other_tap, column_index) on each tap in row-major order, with its addresses in
// the source and in other; end_row(row_index) after each row; and next_frame() between frames.
template <class T, class Body, class EndRow, class NextFrame>
ALWAYS_INLINE void for_each_tap(const RunBox<T>& box, const Site& site, const Planes<T>& other,
                                const Body& body, const EndRow& end_row,
                                const NextFrame& next_frame) {
  const T* row = site.first_tap_in(box.source);
  const T* other_row = site.first_tap_in(other);
  NO_UNROLL
  for (int64_t t = site.frame.count; t > 0; --t) {
    int64_t row_index = site.row.index;
    NO_UNROLL
    for (int64_t r = site.row.count; r > 0; --r) {
      const T* tap = row;
      const T* other_tap = other_row;
      int64_t index = site.column.index;
      NO_UNROLL
      for (int64_t s = site.column.count; s > 0; --s) {
        body(tap, other_tap, index);
        tap += box.columns.step * box.source.w;
        other_tap += box.columns.step * other.w;
        index += box.columns.index_step;
      }
      end_row(row_index);
      row += box.rows.step * box.source.h;
      other_row += box.rows.step * other.h;
      row_index += box.rows.index_step;
    }
    if (t == 1) break;
    next_frame();
    row += box.frames.step * box.source.d - site.row.count * box.rows.step * box.source.h;
    other_row += box.frames.step * other.d - site.row.count * box.rows.step * other.h;
  }
}

// The sum of the taps, each times the weights of its frame, its row and its column.
struct WeightedSum {
  template <class T, class Lanes>
  static ALWAYS_INLINE void run(const RunBox<T>& box, const Site& site, const Lanes& group) {
    using V = typename Lanes::V;
    // Only -0 adds nothing to every number, but the sum of no taps is +0.
    const V negative_zero = T(-0.0) - V{};
    V sums[Lanes::count];
    V row_sums[Lanes::count];
    UNROLL
    for (int v = 0; v < Lanes::count; ++v) {
      sums[v] = site.has_taps() ? negative_zero : V{};
      row_sums[v] = negative_zero;
    }
    const T* frame_weight = box.frames.weights + site.frame.index;
    for_each_tap(
        box, site, box.source,
        [&](const T* tap, const T*, int64_t index) INLINE_LAMBDA {
          UNROLL
          for (int v = 0; v < Lanes::count; ++v)
            row_sums[v] +=
                group.load_weight(box.columns.weights + index, v) * group.load_tap(tap, v);
        },
        [&](int64_t index) INLINE_LAMBDA {
          UNROLL
          for (int v = 0; v < Lanes::count; ++v) {
            sums[v] += *frame_weight * box.rows.weights[index] * row_sums[v];
            row_sums[v] = negative_zero;
          }
        },
        [&]() INLINE_LAMBDA { frame_weight += box.frames.index_step; });
    T* const result = site.in(box.result);
    UNROLL
    for (int v = 0; v < Lanes::count; ++v) group.store_result(result, v, sums[v]);
  }
};

}  // namespace LAMINA_ISA
}  // namespace lamina::cpu
