// backward_filter on the Hopper pipeline: filters (rows) times taps and channels (columns), over a
// reduction of output pixels that is split among the blocks. With PARTIAL_SUMS, the result is a
// float32 (split, k, [t], r, s, c) array.
//
// The columns come in units of UNIT_CHANNELS channels of one tap. A chunk of the reduction is one
// of:
//   pixels    consecutive pixels, gathered for each unit in TMA's im2col mode.
//   patch     pixels 8 wide. A tile's units are neighbouring taps, which all read one patch of x.
//             With PARTS, it has such units from every row of the filter, and so more work for each
//             load. A stride along the rows gives each phase of x a patch of its own.
//   images    consecutive images at one position, from tensors whose batch is innermost.
// wgmma cannot transpose tf32, which therefore comes in images, or in pixels with TURNS_RIGHT.
//
// Up to 32 filters would leave half of wgmma's rows idle. With TWO_FRAMES those take the next frame
// of dy, for which a frame of x is STRIDE_D taps earlier. Each half counts as a split.
//
// The splits take chunks in turn, so that the blocks sweep memory together.
//
// Tiling, shared memory and limit: see pipeline.cuh. Its left operand is dy and its right one x,
// and both are loaded afresh for each chunk.
#include "gpu/conv/hopper/boxes.cuh"
#include "gpu/conv/hopper/pipeline.cuh"
#include "gpu/lib/divisor.cuh"

namespace hopper {

enum class Chunks { pixels, patch, images };
constexpr auto chunks_of = static_cast<Chunks>(CHUNKS);

constexpr int chunk_length = SLICES * slice_length;
constexpr int line_bytes = UNIT_CHANNELS * sizeof(T);
constexpr int units_per_tap = CEIL_DIV(GROUP_INPUTS, UNIT_CHANNELS);
constexpr int tile_units = WGMMA_N / UNIT_CHANNELS;
constexpr int row_tiles = CEIL_DIV(GROUP_OUTPUTS, tile_rows);

// In a patch, the units follow a filter row, or the only column. Each line of taps has whole tiles.
constexpr bool taps_run_down = FILTER_W == 1;
constexpr int phases = MIN(STRIDE_W, FILTER_W);
constexpr int line_taps = taps_run_down ? FILTER_H : CEIL_DIV(FILTER_W, STRIDE_W);
constexpr int line_units = CEIL_DIV(line_taps, tile_units) * tile_units;
constexpr int frame_lines = taps_run_down ? 1 : FILTER_H / PARTS;

struct Unit {
  int t, r, s, first_channel;

  static FUNCTION Unit numbered(u32 number) {
    if constexpr (chunks_of == Chunks::patch) {
      const int tap = number % line_units;
      const int channel = number / line_units % units_per_tap * UNIT_CHANNELS;
      const int phase = number / line_units / units_per_tap % phases;
      const u32 line = number / line_units / units_per_tap / phases;
      const int t = line / frame_lines, r = line % frame_lines;
      return taps_run_down ? Unit{t, tap, 0, channel} : Unit{t, r, phase + tap * STRIDE_W, channel};
    } else {
      const u32 tap = number / units_per_tap;
      return {int(tap / (FILTER_H * FILTER_W)), int(tap / FILTER_W % FILTER_H), int(tap % FILTER_W),
              int(number % units_per_tap) * UNIT_CHANNELS};
    }
  }
};

struct Tile {
  static constexpr int frames = 1;

  int first_unit, first_row, group, split;
  int chunks;

  FUNCTION int taps_h(int) const { return 1; }
  FUNCTION int taps_w(int) const { return 1; }
  FUNCTION int steps() const { return chunks; }
};

struct Parameters {
  int tiles;
  Divisor splits;
  int chunks;
  int pad_d, pad_h, pad_w;
  Divisor low_digit, middle_digit, high_digit;  // of a pixel's or a chunk's number
  i64 result_split, result_k, result_c, result_t, result_r, result_s;
};

struct FilterGradient {
  using PatchLayout = SideMajor<line_bytes, (taps_run_down ? DILATION_H * PATCH_WIDTH : DILATION_W),
                                STRIDE_H * PATCH_WIDTH, DILATION_H * PATCH_WIDTH>;
  using UnitsLayout =
      Either<chunks_of == Chunks::patch, PatchLayout, SideMajor<line_bytes, chunk_length>>;
  using RowsLayout =
      Either<TURNS_RIGHT, ThroughRegisters<true>, SideMajor<TWO_FRAMES ? 64 : 128, chunk_length>>;
  using Left = Either<chunks_of == Chunks::images, ReductionMajor<128>, RowsLayout>;
  using Right =
      Either<chunks_of == Chunks::images || TURNS_RIGHT, ReductionMajor<128>, UnitsLayout>;

  static constexpr int last_chunks = 0;
  static constexpr int unrolled_taps = 1;

  const ptx::TensorMap& dy;
  const ptx::TensorMap& x;
  RESULT* result;
  float alpha, beta;
  const Parameters& p;

  // Tiles that run together share their pixels.
  FUNCTION Tile tile(u32 number) const {
    Tile tile;
    tile.first_unit = number % COLUMN_TILES * tile_units;
    tile.first_row = number / COLUMN_TILES % row_tiles * tile_rows;
    tile.group = number / (COLUMN_TILES * row_tiles) % GROUPS;
    tile.split = number / (COLUMN_TILES * row_tiles * GROUPS);
    int rest;
    tile.chunks = p.splits.divide(p.chunks, rest);
    if (tile.split < rest) ++tile.chunks;
    return tile;
  }

  FUNCTION int chunk_number(const Tile& tile, Step step) const {
    return tile.split + step.chunk * p.splits.value;
  }

  struct Pixel {
    int n, z, p, q;
  };

  FUNCTION Pixel first_pixel(int chunk) const {
    int low, middle, high = 0;
    const int number = chunks_of == Chunks::pixels ? chunk * chunk_length : chunk;
    int top = p.middle_digit.divide(p.low_digit.divide(number, low), middle);
    if (VOLUMES) top = p.high_digit.divide(top, high);
    if (chunks_of == Chunks::pixels) return {top, high, middle, low};
    if (chunks_of == Chunks::patch)
      return {top, TWO_FRAMES ? 2 * high : high, middle * (chunk_length / 8), low * 8};
    return {low * chunk_length, top, VOLUMES ? high : top, middle};
  }

  FUNCTION void load_left(const Tile& tile, Step step, u32 stage, u32 barrier) const {
    const int chunk = chunk_number(tile, step);
    const Pixel at =
        chunks_of == Chunks::pixels ? Pixel{0, 0, 0, chunk * chunk_length} : first_pixel(chunk);
    const int k = tile.group * GROUP_OUTPUTS + tile.first_row;
    if constexpr (chunks_of == Chunks::images) {
      UNROLL for (int row = 0; row < tile_rows; row += rows_per_load) {
        load_box(stage + row * 128, dy, barrier, {at.n, at.q, at.p, at.z, k + row});
      }
    } else {
      UNROLL for (int row = 0; row < tile_rows; row += 128 / sizeof(T)) {
        load_box(stage + row * chunk_length * sizeof(T), dy, barrier,
                 {k + row, at.q, at.p, at.z, at.n});
      }
    }
  }

  FUNCTION void load_right(const Tile& tile, Step step, u32 stage, u32 barrier) const {
    const Pixel at = first_pixel(chunk_number(tile, step));
    const int d = at.z * STRIDE_D - p.pad_d;
    const int h = at.p * STRIDE_H - p.pad_h;
    const int w = at.q * STRIDE_W - p.pad_w;
    UNROLL for (int i = 0; i < (chunks_of == Chunks::patch ? 1 : tile_units); ++i) {
      // The last tile may overhang the filter; what it loads there is not stored.
      const Unit unit = Unit::numbered(tile.first_unit + i);
      const int c = tile.group * GROUP_INPUTS + unit.first_channel;
      const int deep = (TWO_FRAMES ? unit.t : MIN(unit.t, FILTER_D - 1)) * DILATION_D;
      const int down = unit.r * DILATION_H;
      const int across = unit.s * DILATION_W;
      const u32 destination = stage + i * chunk_length * line_bytes;
      if constexpr (chunks_of == Chunks::pixels) {
        load_windows(destination, x, barrier, {c, w, h, d, at.n}, across, down, deep);
      } else if constexpr (chunks_of == Chunks::patch) {
        load_box(destination, x, barrier, {c, w + across, h + down, d + deep, at.n});
      } else {
        load_box(destination, x, barrier, {at.n, w + across, h + down, d + deep, c});
      }
    }
  }

  static FUNCTION u32 right_shift(const Tile&, Step) { return 0; }

  struct Output {
    using Element = RESULT;
    static constexpr bool along_rows = false;
    static constexpr int width = RESULT_WIDTH;

    const Parameters& p;
    int first_unit;
    RESULT* data;
    float beta;
    int rows;
    index_t row_stride;

    FUNCTION bool locate(u32 column, index_t& offset) const {
      const u32 in_part = column / (8 * PARTS) * 8 + column % 8;
      const Unit unit = Unit::numbered(first_unit + in_part / UNIT_CHANNELS);
      const u32 t = unit.t - (TWO_FRAMES ? STRIDE_D * thread_half() : 0);
      const int r = unit.r + column / 8 % PARTS;
      const int c = unit.first_channel + in_part % UNIT_CHANNELS;
      offset = r * index_t(p.result_r) + unit.s * index_t(p.result_s) + c * index_t(p.result_c);
      if (VOLUMES) offset += int(t) * index_t(p.result_t);
      return t < FILTER_D && r < FILTER_H && unit.s < FILTER_W && c < GROUP_INPUTS;
    }
    FUNCTION void note(index_t, const Vector<RESULT, width>&) const {}
  };

  struct Finisher {
    Output output;
    float alpha;

    static constexpr bool minds_overhang = false;
    FUNCTION void begin_block(int) const {}
    template <bool, int count, class Store>
    FUNCTION void finish(float (&values)[count], int, u32, Store store) const {
      UNROLL for (int i = 0; i < count && !PARTIAL_SUMS; ++i) values[i] *= alpha;
      store(values, output);
    }
    FUNCTION void end_block() const {}
  };

  FUNCTION void prefetch() const {
    ptx::prefetch_map(dy);
    ptx::prefetch_map(x);
  }

  FUNCTION Finisher finisher(const Tile& tile, int) const {
    const int split = TWO_FRAMES ? 2 * tile.split + thread_half() : tile.split;
    const int first_row = TWO_FRAMES ? -32 * thread_half() : tile.first_row;
    const int k = tile.group * GROUP_OUTPUTS + first_row;
    return {{p, tile.first_unit, result + (split * p.result_split + k * p.result_k), beta,
             GROUP_OUTPUTS - first_row, index_t(p.result_k)},
            alpha};
  }
};

}  // namespace hopper

PIPELINE_KERNEL void conv_filter_gradient(const __grid_constant__ ptx::TensorMap dy,
                                          const __grid_constant__ ptx::TensorMap x, RESULT* result,
                                          float alpha, float beta,
                                          const __grid_constant__ hopper::Parameters parameters) {
  hopper::run_pipeline(hopper::FilterGradient{dy, x, result, alpha, beta, parameters},
                       parameters.tiles);
}
