// A tile is one vector in each of 8 result rows, and stays in registers. Beside it sits a run of up
// to 7 taps, past which the source rows slide: 14 loads then feed 56 multiply-adds. Small filters
// are limited by memory bandwidth, and large ones by the multiply-add units.
#include "cpu/conv/stencil_kernel.hpp"

#include "cpu/simd/vector.hpp"

namespace lamina::cpu {
namespace {

constexpr int height = stencil_height;

ALWAYS_INLINE bool is_outside(int64_t source, const StencilAxis& axis) {
  return static_cast<uint64_t>(source) >= static_cast<uint64_t>(axis.sources);
}

template <class T, bool planar, bool gradient>
struct Sweep {
  using Tile = Vec<T>[height];
  // The elements that one tap takes in the filter.
  static constexpr int64_t tap_size = planar && !gradient ? 1 : lanes<T>;

  template <int taps, bool at_edge>
  static ALWAYS_INLINE void slide(const Stencil<T>& job, Tile& tile, const T* source, int64_t row,
                                  T* filter) {
    static constexpr T zeros[lanes<T>] = {};
    const int64_t filter_step = job.tap_step * tap_size;
    const int64_t pitch = job.rows.step * job.source.h;
    Vec<T> run[taps];
    UNROLL
    for (int t = 0; t < taps; ++t) {
      run[t] = gradient ? Vec<T>{}
               : planar ? splat(filter[t * filter_step])
                        : load(filter + t * filter_step);
    }
    UNROLL
    for (int i = 0; i < height + taps - 1; ++i) {
      const T* from = at_edge && is_outside(row, job.rows) ? zeros : source;
      keep_opaque(from);
      const Vec<T> x = load(from);
      UNROLL
      for (int t = 0; t < taps; ++t) {
        if (i < t || i - t >= height) continue;
        if constexpr (gradient) {
          run[t] += x * tile[i - t];
        } else {
          tile[i - t] += x * run[t];
        }
      }
      source = (at_edge ? source : from) + pitch;
      row += job.rows.step;
    }
    if constexpr (gradient) {
      UNROLL
      for (int t = 0; t < taps; ++t)
        store(filter + t * filter_step, load(filter + t * filter_step) + run[t]);
    }
  }

  // One run, in every column of the filter and every plane.
  template <bool at_edge, int taps = longest_run>
  static ALWAYS_INLINE void slide_all(const Stencil<T>& job, Tile& tile, const TapRun& run,
                                      int64_t row, int64_t left, int64_t lane) {
    if constexpr (taps > 1) {
      if (run.taps != taps) return slide_all<at_edge, taps - 1>(job, tile, run, row, left, lane);
    }
    const T* source = job.source.data + row * job.source.h + lane;
    T* filter = job.filter + run.tap * tap_size + (planar ? 0 : lane * job.filter_taps);
    const TapColumn* const end = job.tap_columns + job.tap_column_count;
    for (int64_t planes = planar ? job.planes : 1; planes > 0; --planes) {
      for (const TapColumn* tap = job.tap_columns; tap != end; ++tap) {
        const int64_t column = left + tap->source;
        if (!planar && is_outside(column, job.columns)) continue;
        slide<taps, at_edge>(job, tile, source + (planar ? column : column * job.source.w), row,
                             filter + tap->tap * tap_size);
      }
      source += job.source.n;
      filter += job.filter_taps * tap_size;
    }
  }

  static ALWAYS_INLINE void run_taps(const Stencil<T>& job, Tile& tile, int64_t top, int64_t left,
                                     int64_t lane) {
    for (const TapRun* run = job.runs; run != job.runs + job.run_count; ++run) {
      const int64_t row = top + run->source;
      const int64_t last_row = row + (height + run->taps - 2) * job.rows.step;
      if (last_row < 0 || row >= job.rows.sources) continue;
      if (planar || (row >= 0 && last_row < job.rows.sources)) {
        slide_all<false>(job, tile, *run, row, left, lane);
      } else {
        slide_all<true>(job, tile, *run, row, left, lane);
      }
    }
  }

  static ALWAYS_INLINE void run_tile(const Stencil<T>& job, int64_t p, int64_t q, int64_t lane) {
    T* const result = job.result.data + p * job.result.h + q * job.result.w + lane;
    const int64_t pitch = job.result.h;
    const int64_t rows = job.rows.results - p;
    const int count = static_cast<int>(lesser(lanes<T>, job.length - lane));
    const bool whole = rows >= height && count == lanes<T>;

    Tile tile;
    if (!gradient) {
      const Vec<T> bias = job.bias == nullptr ? Vec<T>{}
                          : planar            ? splat(*job.bias)
                                              : load(job.bias + lane);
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

    run_taps(job, tile, job.rows.corner + p * job.rows.step,
             job.columns.corner + q * job.columns.step, lane);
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
    for (int64_t p = 0; p < job.rows.results; p += height) {
      for (int64_t q = 0; q < job.columns.results; ++q) {
        for (int64_t lane = 0; lane < job.length; lane += lanes<T>) run_tile(job, p, q, lane);
      }
    }
  }
};

}  // namespace

template <class T>
template <Isa>
StencilKernels<T> StencilKernels<T>::built_for() {
  return {Sweep<T, false, false>::run, Sweep<T, true, false>::run, Sweep<T, false, true>::run,
          Sweep<T, true, true>::run};
}
LAMINA_EMIT_KERNELS(StencilKernels);

}  // namespace lamina::cpu
