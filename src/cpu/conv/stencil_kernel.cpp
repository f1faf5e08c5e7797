// A tile is one vector in each of 8 result rows, and stays in registers. Beside it sits a run of up
// to 7 taps, past which the source rows slide: 14 loads then feed 56 multiply-adds. Small filters
// are limited by memory bandwidth, and large ones by the multiply-add units.
#include "cpu/conv/stencil_kernel.hpp"

#include "cpu/conv/prefetcher.hpp"

namespace lamina::cpu {
namespace {

constexpr int height = stencil_height;

template <class T, bool gradient>
struct Sweep {
  using Tile = Vec<T>[height];
  // The elements that one tap takes in the filter.
  static constexpr int64_t tap_size = gradient ? lanes<T> : 1;

  template <int taps>
  static ALWAYS_INLINE void slide(const Stencil<T>& job, Tile& tile, const T* source, T* filter) {
    const int64_t filter_step = job.tap_step * tap_size;
    const int64_t pitch = job.rows.step * job.source.row;
    Vec<T> run[taps];
    UNROLL
    for (int t = 0; t < taps; ++t) run[t] = gradient ? Vec<T>{} : splat(filter[t * filter_step]);
    UNROLL
    for (int i = 0; i < height + taps - 1; ++i, source += pitch) {
      keep_opaque(source);
      Vec<T> x = load(source);
      if (taps > 1) keep_in_register(x);
      UNROLL
      for (int t = 0; t < taps; ++t) {
        if (i < t || i - t >= height) continue;
        if constexpr (gradient) {
          run[t] += x * tile[i - t];
        } else {
          tile[i - t] += x * run[t];
        }
      }
    }
    if constexpr (gradient) {
      UNROLL
      for (int t = 0; t < taps; ++t)
        store(filter + t * filter_step, load(filter + t * filter_step) + run[t]);
    }
  }

  // One run, in every column of the filter and every plane.
  template <int taps = longest_run>
  static ALWAYS_INLINE void slide_all(const Stencil<T>& job, Tile& tile, const TapRun& run,
                                      const T* source) {
    if constexpr (taps > 1) {
      if (run.taps != taps) return slide_all<taps - 1>(job, tile, run, source);
    }
    T* filter = job.filter + run.tap * tap_size;
    const TapColumn* const end = job.tap_columns + job.tap_column_count;
    for (int64_t planes = job.planes; planes > 0; --planes) {
      for (const TapColumn* tap = job.tap_columns; tap != end; ++tap)
        slide<taps>(job, tile, source + tap->source, filter + tap->tap * tap_size);
      source += job.source.plane;
      filter += job.filter_taps * tap_size;
    }
  }

  static ALWAYS_INLINE void run_tile(const Stencil<T>& job, int64_t p, int64_t q) {
    T* const result = job.result.data + p * job.result.stride + q;
    const int64_t pitch = job.result.stride;
    const int64_t rows = job.rows.results - p;
    const int count = static_cast<int>(lesser(lanes<T>, job.columns - q));
    const bool whole = rows >= height && count == lanes<T>;

    Tile tile;
    if (!gradient) {
      const Vec<T> bias = job.bias == nullptr ? Vec<T>{} : splat(*job.bias);
      UNROLL
      for (int i = 0; i < height; ++i) tile[i] = bias;
    } else if (whole) {
      UNROLL
      for (int i = 0; i < height; ++i) tile[i] = load(result + i * pitch);
    } else {
      UNROLL
      for (int i = 0; i < height; ++i)
        tile[i] = i < rows ? load(result + i * pitch, count) : Vec<T>{};
    }

    for (const TapRun* run = job.runs; run != job.runs + job.run_count; ++run) {
      const int64_t row = job.rows.corner + p * job.rows.step + run->source;
      const int64_t last_row = row + (height + run->taps - 2) * job.rows.step;
      if (last_row >= 0 && row < job.rows.sources)
        slide_all(job, tile, *run, job.source.data + row * job.source.row + job.left + q);
    }
    if (gradient) return;

    if (job.relu) {
      UNROLL
      for (int i = 0; i < height; ++i) tile[i] = relu(tile[i]);
    }
    if (whole) {
      UNROLL
      for (int i = 0; i < height; ++i) store(result + i * pitch, tile[i]);
    } else {
      UNROLL
      for (int i = 0; i < height; ++i) {
        if (i < rows) store(result + i * pitch, tile[i], count);
      }
    }
  }

  static void run(const Stencil<T>& shared) {
    const Stencil<T> job = shared;
    const int64_t tiles =
        (job.rows.results + height - 1) / height * ((job.columns + lanes<T> - 1) / lanes<T>);
    Prefetcher prefetch_source(job.upcoming[0], tiles);
    Prefetcher prefetch_result(job.upcoming[1], tiles);
    for (int64_t p = 0; p < job.rows.results; p += height) {
      for (int64_t q = 0; q < job.columns; q += lanes<T>) {
        run_tile(job, p, q);
        prefetch_source();
        prefetch_result();
      }
    }
  }
};

}  // namespace

template <class T>
template <Isa>
StencilKernels<T> StencilKernels<T>::built_for() {
  return {Sweep<T, false>::run, Sweep<T, true>::run};
}
LAMINA_EMIT_KERNELS(StencilKernels);

}  // namespace lamina::cpu
