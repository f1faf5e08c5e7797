// forward and backward_data of a 1x1 filter in tf32, on images whose pixels are innermost. wgmma
// cannot transpose tf32, but takes its left operand from registers in any order. So here the pixels
// are the rows, and pass through registers, and the result's channels are the columns.
//
// Tiling, shared memory and limit: see pipeline.cuh. Each block of 64 rows is a stretch of one
// image, and a chunk of the reduction is 32 channels.
#include "gpu/conv/hopper/pipeline.cuh"
#include "gpu/lib/divisor.cuh"
#include "gpu/lib/epilogue.cl"

namespace hopper {

constexpr int chunk_channels = SLICES * slice_length;
constexpr int column_tiles = CEIL_DIV(COLUMNS, tile_columns);

struct Tile {
  static constexpr int frames = 1;
  static constexpr int chunks = CEIL_DIV(REDUCTION, chunk_channels);

  int first_stretch, first_column;

  FUNCTION int taps_h(int) const { return 1; }
  FUNCTION int taps_w(int) const { return 1; }
  FUNCTION int steps() const { return chunks; }
};

struct Parameters {
  int tiles;
  int batch, pixels;
  Divisor stretches;  // of an image
  i64 result_n, result_c;
};

struct FloatPlanes {
  using Left = ThroughRegisters<false>;
  using Right = ReductionMajor<128>;
  static constexpr int last_chunks = 0;
  static constexpr int unrolled_taps = 1;

  const ptx::TensorMap& source;
  const ptx::TensorMap& filters;
  const ptx::TensorMap& result_map;
  Epilogue epilogue;
  float* result;
  float alpha, beta;
  const Parameters& p;

  // Tiles that run together share their pixels.
  FUNCTION Tile tile(u32 number) const {
    return {int(number / column_tiles * (tile_rows / 64)),
            int(number % column_tiles * tile_columns)};
  }

  FUNCTION void load_left(const Tile& tile, Step step, u32 stage, u32 barrier) const {
    UNROLL for (int box = 0; box < tile_rows / box_side; ++box) {
      int stretch;
      const int n = p.stretches.divide(tile.first_stretch + box / 2, stretch);
      ptx::load_tile(stage + box * box_bytes, source, barrier, 64 * stretch + box % 2 * box_side,
                     step.chunk * chunk_channels, 0, n);
    }
  }

  FUNCTION void load_right(const Tile& tile, Step step, u32 stage, u32 barrier) const {
    ptx::load_tile(stage, filters, barrier, step.chunk * chunk_channels, tile.first_column, 0, 0);
  }

  static FUNCTION u32 right_shift(const Tile&, Step) { return 0; }

  FUNCTION void send_results(const Tile& tile, int row, int column, u32 stage) const {
    int stretch;
    const int n = p.stretches.divide(tile.first_stretch + row / 64, stretch);
    UNROLL for (int box = 0; box < 2; ++box) {
      const int pixel = 64 * stretch + box * box_side;
      if (n >= p.batch || pixel >= p.pixels || tile.first_column + column >= COLUMNS) break;
      ptx::store_tile(result_map, stage + box * TmaChunk<float>::box_bytes, pixel,
                      tile.first_column + column, 0, n);
    }
  }

  FUNCTION void prefetch() const {
    ptx::prefetch_map(source);
    ptx::prefetch_map(filters);
    ptx::prefetch_map(result_map);
  }

  // Of one warpgroup's stretch.
  struct Output {
    using Element = float;
    static constexpr bool along_rows = true;
    static constexpr int width = 4;
    static constexpr int row_stride = 1;
    static constexpr int slot = 0;

    const FloatPlanes& task;
    int first_column;
    float* data;
    float beta;
    int rows;

    FUNCTION bool locate(int column, index_t& offset) const {
      offset = (first_column + column) * index_t(task.p.result_c);
      return first_column + column < COLUMNS;
    }
    FUNCTION void note(index_t, const Vector<float, width>&) const {}
  };

  struct Finisher {
    Output output;

    FUNCTION void begin_block(int) const {}
    static constexpr bool minds_overhang = false;
    template <bool, int count, class Store>
    FUNCTION void finish(float (&values)[count], int column, u32, Store store) const {
      UNROLL for (int i = 0; i < count; ++i) {
        const int channel = output.first_column + column + column_of(i);
        values[i] =
            finish_sum(values[i], channel_terms(output.task.epilogue, channel, channel < COLUMNS));
        if (SCALABLE) values[i] *= output.task.alpha;
      }
      store(values, output);
    }
    FUNCTION void end_block() const {}
  };

  FUNCTION Finisher finisher(const Tile& tile, int first_block) const {
    int stretch;
    const int n = p.stretches.divide(tile.first_stretch + first_block, stretch);
    const int first_pixel = 64 * (stretch - first_block);  // where the tile's row 0 would lie
    return {{*this, tile.first_column, result + (n * p.result_n + first_pixel), beta,
             n < p.batch ? p.pixels - first_pixel : 0}};
  }
};

}  // namespace hopper

PIPELINE_KERNEL void conv_float_planes(const __grid_constant__ ptx::TensorMap source,
                                       const __grid_constant__ ptx::TensorMap filters,
                                       const __grid_constant__ ptx::TensorMap result_map,
                                       float* result, float alpha, float beta,
                                       const __grid_constant__ hopper::Parameters parameters,
                                       EPILOGUE_PARAMETERS(AWAITED)) {
  BEGIN_EPILOGUE;
  hopper::run_pipeline(
      hopper::FloatPlanes{source, filters, result_map, epilogue, result, alpha, beta, parameters},
      parameters.tiles);
}
