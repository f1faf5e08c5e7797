// backward_filter on the Hopper pipeline: filters (rows) times taps and channels (columns), over a
// depth of output pixels that is split among the blocks.
//
// The columns come in units of UNIT_CHANNELS channels of one tap, each loaded by one TMA
// instruction. With channels innermost, a chunk is a run of consecutive pixels, gathered in im2col
// mode. With BATCH_INNERMOST, which tf32 needs because wgmma cannot transpose it, a chunk is a run
// of images at one position. With PARTIAL_SUMS, the result is a float32 (split, k, r, s, c) array.
#include "gpu/conv/hopper/pipeline.cuh"
#include "gpu/lib/divisor.cuh"

namespace hopper {

constexpr int chunk_depth = SLICES * slice_depth;
constexpr int unit_bytes = UNIT_CHANNELS * chunk_depth * sizeof(T);
constexpr int units_per_tap = CEIL_DIV(GROUP_INPUTS, UNIT_CHANNELS);
constexpr int units = FILTER_H * FILTER_W * units_per_tap;
constexpr int tile_units = WGMMA_N / UNIT_CHANNELS;
constexpr int column_tiles = CEIL_DIV(units, tile_units);
constexpr int row_tiles = CEIL_DIV(GROUP_OUTPUTS, tile_rows);

struct Unit {
  int r, s, first_channel;

  FUNCTION explicit Unit(u32 number)
      : r(number / units_per_tap / FILTER_W),
        s(number / units_per_tap % FILTER_W),
        first_channel(number % units_per_tap * UNIT_CHANNELS) {}
};

struct Tile {
  int first_unit, first_row, group, split;
  int first_chunk, chunks;
  static constexpr int taps_h = 1, taps_w = 1;
};

struct Parameters {
  int tiles;
  int chunks, split_chunks;
  int pad_h, pad_w;
  Divisor low_digit, middle_digit;  // of (n, p, q), or of (p, q, chunk of the batch)
  i64 result_split, result_k, result_c, result_r, result_s;
};

struct FilterGradient {
  using Left = Either<BATCH_INNERMOST, DepthMajor<128>, SideMajor<128, chunk_depth>>;
  using Right =
      Either<BATCH_INNERMOST, DepthMajor<128>, SideMajor<UNIT_CHANNELS * sizeof(T), chunk_depth>>;

  const ptx::TensorMap& dy;
  const ptx::TensorMap& x;
  RESULT* result;
  float alpha, beta;
  const Parameters& p;

  // Tiles that run together share their pixels.
  FUNCTION Tile tile(u32 number) const {
    Tile tile;
    tile.first_unit = number % column_tiles * tile_units;
    tile.first_row = number / column_tiles % row_tiles * tile_rows;
    tile.group = number / (column_tiles * row_tiles) % GROUPS;
    tile.split = number / (column_tiles * row_tiles * GROUPS);
    tile.first_chunk = tile.split * p.split_chunks;
    tile.chunks = MIN(p.split_chunks, p.chunks - tile.first_chunk);
    return tile;
  }

  struct Pixel {
    int n, p, q;
  };

  FUNCTION Pixel first_pixel(int chunk) const {
    int low, middle;
    const int number = BATCH_INNERMOST ? chunk : chunk * chunk_depth;
    const int high = p.middle_digit.divide(p.low_digit.divide(number, low), middle);
    return BATCH_INNERMOST ? Pixel{low * chunk_depth, high, middle} : Pixel{high, middle, low};
  }

  FUNCTION void load_left(const Tile& tile, Step step, u32 stage, u32 barrier) const {
    const int chunk = tile.first_chunk + step.chunk;
    const int k = tile.group * GROUP_OUTPUTS + tile.first_row;
    if (BATCH_INNERMOST) {
      const Pixel pixel = first_pixel(chunk);
      ptx::load_tile(stage, dy, barrier, pixel.n, pixel.q, pixel.p, k);
    } else {
      UNROLL for (int block = 0; block < tile_rows / 64; ++block) {
        ptx::load_tile(stage + block * Left::block_bytes, dy, barrier, k + 64 * block,
                       chunk * chunk_depth, 0, 0);
      }
    }
  }

  FUNCTION void load_right(const Tile& tile, Step step, u32 stage, u32 barrier) const {
    const Pixel pixel = first_pixel(tile.first_chunk + step.chunk);
    const int h = pixel.p * STRIDE_H - p.pad_h;
    const int w = pixel.q * STRIDE_W - p.pad_w;
    UNROLL for (int i = 0; i < tile_units; ++i) {
      // The last tile may overhang; what it loads there is not stored.
      const Unit unit(MIN(tile.first_unit + i, units - 1));
      const int c = tile.group * GROUP_INPUTS + unit.first_channel;
      const int down = unit.r * DILATION_H;
      const int across = unit.s * DILATION_W;
      if (BATCH_INNERMOST) {
        ptx::load_tile(stage + i * unit_bytes, x, barrier, pixel.n, w + across, h + down, c);
      } else {
        ptx::load_im2col(stage + i * unit_bytes, x, barrier, c, w, h, pixel.n, across, down);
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
    RESULT* filters;
    float alpha, beta;
    int rows;
    i64 row_stride;

    FUNCTION float bias(int) const { return 0; }
    FUNCTION float finish(float sum, float) const { return PARTIAL_SUMS ? sum : alpha * sum; }
    FUNCTION bool locate(u32 column, RESULT*& top) const {
      const Unit unit(first_unit + column / UNIT_CHANNELS);
      const int c = unit.first_channel + column % UNIT_CHANNELS;
      top = filters + (unit.r * p.result_r + unit.s * p.result_s + c * p.result_c);
      return unit.r < FILTER_H && c < GROUP_INPUTS;
    }
  };

  FUNCTION Output output(const Tile& tile) const {
    const int k = tile.group * GROUP_OUTPUTS + tile.first_row;
    return {
        p,         tile.first_unit,         result + tile.split * p.result_split + k * p.result_k,
        alpha,     PARTIAL_SUMS ? 0 : beta, GROUP_OUTPUTS - tile.first_row,
        p.result_k};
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
