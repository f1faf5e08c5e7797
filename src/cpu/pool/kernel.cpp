// Vectors lie along the channels, or along the columns where the stride is 1 or 2. Then the few
// columns whose windows differ from the rest are done one by one. Windows overlap in the cache, and
// memory bandwidth is the limit.
#include "cpu/pool/kernel.hpp"

#include "cpu/simd/math.hpp"
#include "cpu/simd/run_walk.hpp"
#include "cpu/simd/transpose.hpp"

namespace lamina::cpu {
namespace {

// ---- Lanes along the columns

template <class T, int vectors>
using Columns = Neighbours<T, vectors, lanes<T>, true>;

// Outputs at a stride of 2. Taps are picked within every 16 bytes, which is one quick instruction,
// and only the results are put in order.
template <class T, int vectors>
struct SpacedTaps : Columns<T, vectors> {
  using Columns<T, vectors>::Columns;
  static constexpr int n = lanes<T>;
  static constexpr int half = 8 / sizeof(T);

  // The second load starts one early, so that it ends with the last tap.
  ALWAYS_INLINE Vec<T> load_tap(const T* tap, int v) const {
    const Vec<T> low = load(tap + 2 * this->starts[v]);
    const Vec<T> high = load(tap + 2 * this->starts[v] + n - 1);
    return [&]<int... i>(std::integer_sequence<int, i...>) INLINE_LAMBDA {
      return __builtin_shufflevector(
          low, high, (i / (2 * half) * 2 * half + i % half * 2 + i / half % 2 * (n + 1))...);
    }
    (std::make_integer_sequence<int, n>{});
  }
  static ALWAYS_INLINE Vec<T> in_order(Vec<T> value) {
    return [&]<int... i>(std::integer_sequence<int, i...>) INLINE_LAMBDA {
      return __builtin_shufflevector(
          value, value, (i % (n / 2) / half * 2 * half + i / (n / 2) * half + i % half)...);
    }
    (std::make_integer_sequence<int, n>{});
  }
};

// Every other pixel of the gradient at a stride of 2. The results wait for those between them.
template <class T, int vectors>
struct SpacedResults : Columns<T, vectors> {
  Vec<T>* held;

  ALWAYS_INLINE void store_result(T*, int v, Vec<T> value) const { held[v] = value; }
};

// How many results lie between the group's first and each lane of vector v.
template <class T, class Lanes>
ALWAYS_INLINE auto lane_numbers(const Lanes& group, int v) {
  Vec<T> numbers{};
  UNROLL
  for (int i = 0; i < lanes<T>; ++i) numbers[i] = static_cast<T>(i);
  return numbers + static_cast<T>(group.starts[v]);
}

// ---- Reducers

template <class V>
ALWAYS_INLINE bool has_nan(V value) {
  if constexpr (std::is_floating_point_v<V>) {
    return value != value;
  } else {
    return any(value != value);
  }
}

template <class V>
ALWAYS_INLINE auto equals(V a, V b, bool nan_too) {
  const V partner = nan_too ? b : V{};
  return (a == b) | ((a != a) & (partner != partner));
}

template <class T>
ALWAYS_INLINE T first_index(const Site& site) {
  return static_cast<T>(site.frame.index + site.row.index + site.column.index);
}

// Calls body(tap, key, index) on each tap, with its whole index in every lane.
template <class V, class T, class Body>
ALWAYS_INLINE void for_each_numbered_tap(const PoolBox<T>& box, const Site& site,
                                         const Body& body) {
  V frame_index = first_index<T>(site) - V{};
  V row_index = frame_index;
  V index = row_index;
  const V row_step = static_cast<T>(box.rows.index_step) - V{};
  const V column_step = static_cast<T>(box.columns.index_step) - V{};
  for_each_tap(
      box, site, box.tap_keys,
      [&](const T* tap, const T* key, int64_t) INLINE_LAMBDA {
        body(tap, key, index);
        index += column_step;
      },
      [&](int64_t) INLINE_LAMBDA { index = row_index += row_step; },
      [&]() INLINE_LAMBDA {
        index = row_index = frame_index += static_cast<T>(box.frames.index_step);
      });
}

// The comparisons ignore NaN. A sum shows whether there may be one, and a second walk finds it.
template <bool indexed>
struct Maximum {
  template <class T, class Lanes>
  static ALWAYS_INLINE void run(const PoolBox<T>& box, const Site& site, const Lanes& group) {
    using V = typename Lanes::V;
    const T first = box.nan_wins && site.has_taps() ? first_index<T>(site) : box.no_winner;
    V best[Lanes::count];
    V winners[Lanes::count];
    V probe{};
    UNROLL
    for (int v = 0; v < Lanes::count; ++v) {
      best[v] = box.lowest - V{};
      winners[v] = first - V{};
    }
    for_each_numbered_tap<V>(box, site, [&](const T* tap, const T*, V index) INLINE_LAMBDA {
      V sum{};
      UNROLL
      for (int v = 0; v < Lanes::count; ++v) {
        const V value = group.load_tap(tap, v);
        sum = v == 0 ? value : sum + value;
        const V before = best[v];
        best[v] = larger(value, before);
        if (indexed) winners[v] = before < best[v] ? index : winners[v];
      }
      probe += sum;
    });
    if (__builtin_expect(has_nan(probe) && box.nan_wins, 0)) {
      for_each_numbered_tap<V>(box, site, [&](const T* tap, const T*, V index) INLINE_LAMBDA {
        UNROLL
        for (int v = 0; v < Lanes::count; ++v) {
          const V value = group.load_tap(tap, v);
          best[v] = value != value ? value : best[v];
          winners[v] = value != value ? index : winners[v];
        }
      });
    }
    UNROLL
    for (int v = 0; v < Lanes::count; ++v) {
      group.store_result(site.in(box.result), v, group.in_order(best[v]));
      if (!indexed) continue;
      V winner = group.in_order(winners[v]);
      if constexpr (Lanes::across_columns) {
        const V moved = winner + lane_numbers<T>(group, v) * box.index_per_column;
        winner = winner == box.no_winner ? winner : moved;
      }
      group.store_result(site.in(box.result_keys), v, winner);
    }
  }
};

struct Average {
  template <class T, class Lanes>
  static ALWAYS_INLINE void run(const PoolBox<T>& box, const Site& site, const Lanes& group) {
    using V = typename Lanes::V;
    V sums[Lanes::count]{};
    V row_sums[Lanes::count]{};  // short sums round less
    for_each_tap(
        box, site, box.source,
        [&](const T* tap, const T*, int64_t) INLINE_LAMBDA {
          UNROLL
          for (int v = 0; v < Lanes::count; ++v) row_sums[v] += group.load_tap(tap, v);
        },
        [&](int64_t) INLINE_LAMBDA {
          UNROLL
          for (int v = 0; v < Lanes::count; ++v) {
            sums[v] += row_sums[v];
            row_sums[v] = V{};
          }
        },
        []() INLINE_LAMBDA {});
    UNROLL
    for (int v = 0; v < Lanes::count; ++v) {
      const V divisor = box.frames.weights[site.d] * box.rows.weights[site.h] *
                        group.load_weight(box.columns.weights + site.w, v);
      group.store_result(site.in(box.result), v, group.in_order(sums[v]) / divisor);
    }
  }
};

struct FindWinners {
  template <class T, class Lanes>
  static ALWAYS_INLINE void run(const PoolBox<T>& box, const Site& site, const Lanes& group) {
    using V = typename Lanes::V;
    V wanted[Lanes::count];
    V winners[Lanes::count];
    UNROLL
    for (int v = 0; v < Lanes::count; ++v) {
      wanted[v] = group.load_result(site.in(box.result_keys), v);
      winners[v] = box.no_winner - V{};
    }
    for_each_numbered_tap<V>(box, site, [&](const T* tap, const T*, V index) INLINE_LAMBDA {
      UNROLL
      for (int v = 0; v < Lanes::count; ++v) {
        const V earlier = winners[v] == box.no_winner ? index : winners[v];
        winners[v] = equals(group.load_tap(tap, v), wanted[v], box.nan_wins) ? earlier : winners[v];
      }
    });
    UNROLL
    for (int v = 0; v < Lanes::count; ++v) group.store_result(site.in(box.result), v, winners[v]);
  }
};

// Sums the gradients of the windows whose key is this pixel's value, or else its index.
template <bool by_value>
struct ToMatches {
  template <class T, class Lanes>
  static ALWAYS_INLINE void run(const PoolBox<T>& box, const Site& site, const Lanes& group) {
    using V = typename Lanes::V;
    V sums[Lanes::count]{};
    V own[Lanes::count]{};
    UNROLL
    for (int v = 0; v < Lanes::count; ++v) {
      if constexpr (by_value) own[v] = group.load_result(site.in(box.result_keys), v);
      if constexpr (Lanes::across_columns)
        own[v] = lane_numbers<T>(group, v) * box.index_per_column;
    }
    for_each_numbered_tap<V>(box, site, [&](const T* tap, const T* keys, V index) INLINE_LAMBDA {
      UNROLL
      for (int v = 0; v < Lanes::count; ++v) {
        const V key = group.load_tap(keys, v);
        const V gradient = group.load_tap(tap, v);
        if constexpr (by_value) {
          sums[v] += equals(key, own[v], box.nan_wins) ? gradient : V{};
        } else {
          sums[v] += key == (Lanes::across_columns ? index + own[v] : index) ? gradient : V{};
        }
      }
    });
    UNROLL
    for (int v = 0; v < Lanes::count; ++v) group.store_result(site.in(box.result), v, sums[v]);
  }
};

// ---- Walks along the columns

template <class T, bool spaced_taps>
struct ColumnLanes {
  template <int vectors>
  using Of = std::conditional_t<spaced_taps, SpacedTaps<T, vectors>, Columns<T, vectors>>;
};

template <class Reducer, class T, int vectors>
ALWAYS_INLINE void run_both_phases(const PoolBox<T>& box, Site site, Run next_column,
                                   const Columns<T, vectors>& group) {
  Vec<T> even[vectors];
  Vec<T> odd[vectors];
  Reducer::run(box, site, SpacedResults<T, vectors>{group, even});
  site.column = next_column;
  Reducer::run(box, site, SpacedResults<T, vectors>{group, odd});
  T* const result = site.in(box.result);
  UNROLL
  for (int v = 0; v < vectors; ++v) {
    store(result + 2 * group.starts[v], interleave<0>(even[v], odd[v]));
    store(result + 2 * group.starts[v] + lanes<T>, interleave<1>(even[v], odd[v]));
  }
}

// A group of columns is taken down a band of rows, which spreads the cost of setting it up.
template <class T, class Reducer, bool gradient, int stride, bool volume>
void walk_columns_of(const PoolBox<T>& shared) {
  constexpr int phases = gradient ? stride : 1;
  constexpr int64_t band_bytes = 8192;
  const PoolBox<T> box = shared;
  const int64_t begin = box.columns.regular_begin;
  const int64_t whole = (box.columns.regular_end - begin) / phases;
  const int64_t count = whole >= lanes<T> ? whole : 0;
  const int64_t new_rows = gradient ? 1 : box.row_stride;  // of the source, for each of the result
  const int64_t band =
      1 + band_bytes / (box.columns.size * int64_t{sizeof(T)} * new_rows * stride / phases);

  const auto walk_band = [&](int64_t n, int64_t c, int64_t d, int64_t top) INLINE_LAMBDA {
    cover_with_lanes<ColumnLanes<T, stride != phases>::template Of, 2, lanes<T>>(
        0, count, [&]<class Lanes>(const Lanes& group, int64_t first) INLINE_LAMBDA {
          constexpr int group_bytes = Lanes::count * vector_bytes;
          const int64_t w = begin + first * phases;
          const Run frame = frame_run<volume>(box, d);
          const Run columns[2] = {box.columns.runs[w], box.columns.runs[w + phases - 1]};
          for (int64_t h = top; h < lesser(top + band, box.rows.size); ++h) {
            const Site site{n, c, d, h, w, frame, box.rows.runs[h], columns[0]};
            const T* const source = site.first_tap_in(box.source);
            prefetch(site.in(box.result), band_bytes, group_bytes * phases);
            prefetch(source, band_bytes, group_bytes * stride / phases);
            if (new_rows > 1) prefetch(source + box.source.h, band_bytes, group_bytes * stride);
            if constexpr (phases == 2) {
              run_both_phases<Reducer>(box, site, columns[1], group);
            } else {
              Reducer::run(box, site, group);
            }
          }
        });
  };
  for (int64_t n = 0; n < box.images; ++n) {
    for (int64_t c = 0; c < box.channels; ++c) {
      for (int64_t d = 0; d < frame_count<volume>(box); ++d) {
        for (int64_t top = 0; top < box.rows.size; top += band) walk_band(n, c, d, top);
      }
      walk_scalars<Reducer, volume>(shared, n, c, 1, 0, begin);
      walk_scalars<Reducer, volume>(shared, n, c, 1, begin + count * phases, box.columns.size);
    }
  }
}

template <class T, class Reducer, bool gradient, int stride>
void walk_columns(const PoolBox<T>& box) {
  box.volume ? walk_columns_of<T, Reducer, gradient, stride, true>(box)
             : walk_columns_of<T, Reducer, gradient, stride, false>(box);
}

template <class T, class Reducer, bool gradient>
typename PoolKernels<T>::Forms in_all_forms() {
  return {walk_channels<Reducer, PoolBox<T>>,
          {walk_columns<T, Reducer, gradient, 1>, walk_columns<T, Reducer, gradient, 2>}};
}

}  // namespace

template <class T>
template <Isa>
PoolKernels<T> PoolKernels<T>::built_for() {
  return {in_all_forms<T, Maximum<false>, false>(),
          in_all_forms<T, Maximum<true>, false>(),
          in_all_forms<T, Average, false>(),
          in_all_forms<T, ToMatches<false>, true>(),
          in_all_forms<T, WeightedSum, true>(),
          {walk_channels<FindWinners, PoolBox<T>>, {}},
          {walk_channels<ToMatches<true>, PoolBox<T>>, {}}};
}
LAMINA_EMIT_KERNELS(PoolKernels);

}  // namespace lamina::cpu
