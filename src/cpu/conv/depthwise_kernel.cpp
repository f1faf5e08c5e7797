// A tile is one vector in each of about 8 or 16 neighbouring pixels of a row, and stays in
// registers. Beside it sits a run of up to 7 taps, past which the source's pixels slide: 14 loads
// then feed 56 multiply-adds. Pixels outside the image are skipped. Small filters are limited by
// memory, and the rest by the multiply-add units.
#include "cpu/conv/depthwise_kernel.hpp"

#include "cpu/conv/prefetcher.hpp"

namespace lamina::cpu {
namespace {

// Lane i takes the value of lane i ^ distance.
template <int distance, class V, int... i>
ALWAYS_INLINE V flip_lanes(V value, std::integer_sequence<int, i...>) {
  return __builtin_shufflevector(value, value, (i ^ distance)...);
}

template <int distance = 1, class V, int width>
ALWAYS_INLINE void flip_tile(V (&tile)[width], int64_t wanted) {
  if constexpr (2 * distance < lanes_of<V>) {
    if (wanted != distance) return flip_tile<2 * distance>(tile, wanted);
  }
  UNROLL for (int i = 0; i < width; ++i) tile[i] =
      flip_lanes<distance>(tile[i], std::make_integer_sequence<int, lanes_of<V>>{});
}

// Moves the lanes of a vector that are in use, if `has_free_masks`, and otherwise all of them.
template <class T>
struct LanesInUse {
#ifdef __AVX512F__
  explicit LanesInUse(int64_t channels)
      : words(static_cast<__mmask16>((1U << lesser(channels, lanes<T>) * (sizeof(T) / 4)) - 1)) {}
  ALWAYS_INLINE Vec<T> get(const T* from) const {
    return bits_as<Vec<T>>(_mm512_maskz_loadu_ps(words, from));
  }
  ALWAYS_INLINE void put(T* to, Vec<T> value) const {
    _mm512_mask_storeu_ps(to, words, bits_as<__m512>(value));
  }
  __mmask16 words;
#else
  explicit LanesInUse(int64_t) {}
  ALWAYS_INLINE Vec<T> get(const T* from) const { return load(from); }
  ALWAYS_INLINE void put(T* to, Vec<T> value) const { store(to, value); }
#endif
};

constexpr int widest_tile(int spacing) { return vector_registers == 32 && spacing == 1 ? 16 : 8; }
constexpr int loads_of(int results, int taps, int spacing) {
  return (results - 1) * spacing + taps;
}

ALWAYS_INLINE bool is_outside(int64_t source, const StencilAxis& axis) {
  return static_cast<uint64_t>(source) >= static_cast<uint64_t>(axis.sources);
}

// Some columns of tiles, with one run in some rows of the filter.
template <class T>
struct Round {
  const T* source;  // of the first load, in the source's first row
  T* result;
  T* filter;
  int64_t pitch;  // from one load to the next
  int64_t first_row, last_row;
  uint32_t loads;  // a bit for each that is needed and lies in the image
  int results;     // in a tile
  int64_t tiles;   // side by side
  bool starts, applies_relu;
  Prefetcher* prefetchers;
};

// An exact width is that of the tile, and says that only loads within half a run of either end
// may be missing.
template <class T, bool gradient, bool grouped, int taps, int spacing, int exact_width = 0>
struct Sweep {
  static constexpr int width = exact_width > 0 ? exact_width : widest_tile(spacing);
  static constexpr int64_t bundle = bundle_channels<T>;
  using Tile = Vec<T>[width];

  static ALWAYS_INLINE void slide(Tile& tile, const T* source, int64_t pitch, T* filter,
                                  uint32_t loads, LanesInUse<T> used) {
    Vec<T> run[taps];
    UNROLL for (int t = 0; t < taps; ++t) run[t] = gradient ? Vec<T>{} : load(filter + t * bundle);
    constexpr int count = loads_of(width, taps, spacing);
    UNROLL for (int i = 0; i < count; ++i) {
      if (exact_width == 0 && i >= 8 && i % 4 == 0 && i + 4 < count && loads < 1U << i) break;
      // One pointer serves three loads.
      if (i > 0 && i % 3 == 0) keep_opaque(source += 3 * pitch);
      const bool certain = exact_width > 0 && i >= taps / 2 && i < count - taps / 2;
      if (!certain && (loads & 1U << i) == 0) continue;
      Vec<T> x = used.get(source + i % 3 * pitch);
      if (taps > 1) keep_in_register(x);
      UNROLL for (int t = 0; t < taps; ++t) {
        if (i < t || (i - t) % spacing != 0 || (i - t) / spacing >= width) continue;
        if constexpr (gradient) {
          run[t] += x * tile[(i - t) / spacing];
        } else {
          tile[(i - t) / spacing] += x * run[t];
        }
      }
    }
    if constexpr (gradient) {
      UNROLL for (int t = 0; t < taps; ++t)
          store(filter + t * bundle, load(filter + t * bundle) + run[t]);
    }
  }

  static ALWAYS_INLINE void slide_down(const BundleJob<T>& job, const Round<T>& round, Tile& tile,
                                       const T* source, T* filter, int64_t rows,
                                       LanesInUse<T> used) {
    uint32_t loads = round.loads;
    for (; rows > 0; --rows, source += job.row_pace * job.source.h, filter += job.filter_row) {
      asm volatile("" : "+r"(loads));  // or each of its tests is made once, and kept on the stack
      keep_opaque(source);
      slide(tile, source, round.pitch, filter, loads, used);
    }
  }

  // Each turn flips one bit of the lanes' order, as a Gray code does, and the last restores it.
  static ALWAYS_INLINE void take_turns(const BundleJob<T>& job, const Round<T>& round, Tile& tile,
                                       const T* source, T* filter, int64_t rows,
                                       LanesInUse<T> used) {
    const int64_t turns = lesser(job.group, lanes<T>);
    for (int64_t turn = 1; turn <= turns; ++turn) {
      int64_t lane = 0;
      do {
        slide_down(job, round, tile, source + lane, filter, rows, used);
        filter += job.filter_plane;
      } while (lanes<T> < bundle && (lane += lanes<T>) < job.group);
      if (turns > 1) flip_tile(tile, lesser(turn & -turn, turns / 2));
    }
  }

  template <class Body>
  static ALWAYS_INLINE void for_each_pixel(T* result, int64_t pitch, int count, const Body& body) {
    UNROLL for (int i = 0; i < width; ++i) {
      if (exact_width == 0 && i > 0 && i == count) break;
      body(i, result);
      keep_opaque(result += pitch);
    }
  }

  static ALWAYS_INLINE void fetch_ahead(const BundleJob<T>& job, const Round<T>& round,
                                        const T* result, const T* source) {
    const auto fetch_row = [](const T* pixel, int64_t pitch, int count) INLINE_LAMBDA {
      _Pragma("GCC unroll 4") for (; count > 0; --count, pixel += pitch)
          __builtin_prefetch(pixel, 0, 2);
    };
    const int results = exact_width > 0 ? exact_width : round.results;
    if (job.result_lead > 0)
      fetch_row(result + job.result_lead * job.result.h, job.result.w, results);
    for (int64_t row = 0; job.source_lead > 0 && row < job.rows.step; ++row) {
      fetch_row(source + (job.source_lead + row) * job.source.h, round.pitch,
                loads_of(results, taps, spacing));
    }
  }

  static ALWAYS_INLINE void run_tile(const BundleJob<T>& job, const Round<T>& round, T* result,
                                     const T* source, T* filter, int64_t rows, int64_t lane) {
    if ((lane & (bundle - 1)) == 0) fetch_ahead(job, round, result + lane, source + lane);
    const Vec<T> bias = gradient || job.bias == nullptr ? Vec<T>{} : load(job.bias + lane);
    const LanesInUse<T> used(job.channels - lane);
    Tile tile;
    UNROLL for (int i = 0; i < width; ++i) tile[i] = bias;
    if (gradient || !round.starts) {
      for_each_pixel(result + lane, job.result.w, round.results,
                     [&](int i, const T* pixel) INLINE_LAMBDA { tile[i] = used.get(pixel); });
    }
    if constexpr (grouped) {
      take_turns(job, round, tile, source + (lane & -job.group), filter, rows, used);
    } else {
      slide_down(job, round, tile, source + lane, filter, rows, used);
    }
    if (gradient) return;
    if (round.applies_relu) {
      UNROLL for (int i = 0; i < width; ++i) tile[i] = relu(tile[i]);
    }
    for_each_pixel(result + lane, job.result.w, round.results,
                   [&](int i, T* pixel) INLINE_LAMBDA { used.put(pixel, tile[i]); });
  }

  static ALWAYS_INLINE void run_column(const BundleJob<T>& job, const Round<T>& round, T* result,
                                       const T* source) {
    for (int64_t p = 0; p < job.rows.results; ++p, result += job.result.h) {
      int64_t top = job.rows.corner + p * job.rows.step + round.first_row * job.row_pace;
      int64_t rows = round.last_row - round.first_row;
      T* filter = round.filter;
      for (; rows > 0 && is_outside(top, job.rows); --rows) {
        top += job.row_pace;
        filter += job.filter_row;
      }
      while (rows > 0 && is_outside(top + (rows - 1) * job.row_pace, job.rows)) --rows;

      for (int64_t lane = 0; lane < job.channels; lane += lanes<T>) {
        run_tile(job, round, result, source + top * job.source.h, filter, rows, lane);
        filter += lanes<T>;
        if (((lane + lanes<T>)&(bundle - 1)) == 0) filter += job.filter_bundle - bundle;
      }
      if (round.prefetchers == nullptr) continue;
      round.prefetchers[0]();
      round.prefetchers[1]();
    }
  }

  static void run(const BundleJob<T>& __restrict job, const Round<T>& __restrict round) {
    for (int64_t n = 0; n < job.images; ++n) {
      for (int64_t q = 0; q < round.tiles * round.results; q += round.results) {
        run_column(job, round, round.result + n * job.result.n + q * job.result.w,
                   round.source + n * job.source.n + q * spacing * round.pitch);
      }
    }
  }
};

template <class T, bool gradient, bool grouped, int taps, int spacing>
void run_round(const BundleJob<T>& job, const Round<T>& round) {
  // The usual runs do without a test for each load, except on x86's seldom used baseline.
  constexpr bool usual =
      taps == 3 ? spacing == 1 || !grouped : taps >= 5 && spacing == 1 && vector_bytes == 64;
  if constexpr (usual && sizeof(T) == 4 && vector_bytes * vector_registers > 256) {
    constexpr int widest = widest_tile(spacing);
    const uint32_t inner =
        (1U << (loads_of(round.results, taps, spacing) - taps / 2)) - (1U << taps / 2);
    if ((round.loads & inner) == inner && round.results == widest)
      return Sweep<T, gradient, grouped, taps, spacing, widest>::run(job, round);
    if ((round.loads & inner) == inner && round.results == widest / 8 * 7)
      return Sweep<T, gradient, grouped, taps, spacing, widest / 8 * 7>::run(job, round);
  }
  Sweep<T, gradient, grouped, taps, spacing>::run(job, round);
}

template <class T, bool gradient, bool grouped, int taps = longest_column_run<T>(grouped ? 2 : 1)>
auto kernel_for(const ColumnRun& run) -> void (*)(const BundleJob<T>&, const Round<T>&) {
  if constexpr (taps > 1) {
    if (run.taps < taps) return kernel_for<T, gradient, grouped, taps - 1>(run);
    if constexpr (taps % 2 == 1) {
      if (run.spacing == 2) return &run_round<T, gradient, grouped, taps, 2>;
    }
  }
  return &run_round<T, gradient, grouped, taps, 1>;
}

// How many tiles, from the one at q on, may go through a run together. It pays only when their
// columns are too low to repay a round each, and they must have all their loads.
template <class T>
int64_t tiles_alike(const BundleJob<T>& job, int64_t q, int width) {
  const StencilAxis& columns = job.columns;
  if (job.rows.results > 3) return 1;
  int64_t results = columns.results - q;
  for (const ColumnRun* run = job.runs; run != job.runs + job.run_count; ++run) {
    const int64_t left = columns.corner + q * columns.step + run->source;
    const int64_t right = left + (run->taps - 1) * columns.step / run->spacing;
    results = left < 0 ? 0 : lesser(results, (columns.sources - 1 - right) / columns.step + 1);
  }
  return greater(1, results / width);
}

// Tiles of 7 or 14 fit the usual images exactly.
template <class T, bool gradient>
void sweep(const BundleJob<T>& job) {
  const int64_t results = job.columns.results;
  const int widest = widest_tile(job.runs->spacing);
  const int width = results % widest != 0 && results % 7 == 0 ? widest / 8 * 7 : widest;
  const int64_t chunks = greater(1, (job.row_taps + job.rows_at_once - 1) / job.rows_at_once);
  const int64_t calls =
      job.images * job.rows.results * ((results + width - 1) / width) * job.run_count * chunks;
  Prefetcher prefetchers[] = {{job.upcoming[0], calls}, {job.upcoming[1], calls}};

  for (int64_t q = 0, tiles = 0; q < results; q += tiles * width) {
    tiles = tiles_alike(job, q, width);
    for (const ColumnRun* run = job.runs; run != job.runs + job.run_count; ++run) {
      const auto kernel = job.group > 1 ? kernel_for<T, gradient, true>(*run)
                                        : kernel_for<T, gradient, sizeof(T) == 8>(*run);
      const int count = static_cast<int>(lesser(width, results - q));
      const int64_t pace = job.columns.step / run->spacing;
      const int64_t left = job.columns.corner + q * job.columns.step + run->source;
      const int64_t begin = greater(0, (pace - 1 - left) / pace);
      const int64_t end = lesser(loads_of(count, run->taps, run->spacing),
                                 (job.columns.sources - left + pace - 1) / pace);
      const bool live = begin < end && run->taps > 0;
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        const int64_t first = chunk * job.rows_at_once;
        kernel(job, {.source = job.source.data + left * job.source.w,
                     .result = job.result.data + q * job.result.w,
                     .filter = job.filter + first * job.filter_row + run->tap * bundle_channels<T>,
                     .pitch = pace * job.source.w,
                     .first_row = first,
                     .last_row = live ? lesser(first + job.rows_at_once, job.row_taps) : first,
                     .loads = live ? (1U << end) - (1U << begin) : 0,
                     .results = count,
                     .tiles = tiles,
                     .starts = run == job.runs && chunk == 0 && !job.continues,
                     .applies_relu =
                         job.relu && run + 1 == job.runs + job.run_count && chunk + 1 == chunks,
                     .prefetchers = job.upcoming[0].count + job.upcoming[1].count > 0 ? prefetchers
                                                                                      : nullptr});
      }
    }
  }
}

}  // namespace

template <class T>
template <Isa>
DepthwiseKernels<T> DepthwiseKernels<T>::built_for() {
  return {sweep<T, false>, sweep<T, true>};
}
LAMINA_EMIT_KERNELS(DepthwiseKernels);

}  // namespace lamina::cpu
