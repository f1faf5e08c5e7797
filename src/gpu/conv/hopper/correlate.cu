// forward and backward_data on the Hopper pipeline: filters (rows) times pixels (columns), over a
// reduction of channels and taps. The source images have their channels innermost; results may not.
//
// Pixels are loaded in one of two ways. TMA's im2col mode gathers consecutive pixels for each tap,
// and wastes none. With PATCHES a tile is PARTS x 8 pixels wide and WGMMA_N / 8 tall: its patch of
// the source is loaded once, and each tap reads it from another starting line. That takes most of
// the load off L2, at the price of tiles that overhang the image.
//
// A 1x1 filter shifts nothing, so with PLANES the source has its pixels innermost instead. Each
// image is then one row, and a tile is a stretch of it, in panels of 64 pixels.
//
// A stride is taken apart into phases, each a stride-1 problem. In backward_data they are phases of
// the result, and each has tiles of its own. In forward they are phases of the source, and each is
// a chunk of the reduction.
//
// In VOLUMES, each tap in depth is a frame of the reduction. A patch is flat, so that its tile can
// skip the frames that lie in the padding. Up to 32 filters would leave half of wgmma's rows idle;
// with HALVES those work on the next frame of the result, which reads mostly the same patches. The
// depth then has the taps of both, and one box holds the two taps that meet a frame of the source.
//
// Tiling, shared memory and limit: see pipeline.cuh. Its left operand is the filters, and its right
// one the pixels. A chunk is up to 128 bytes of channels.
#include "gpu/conv/hopper/boxes.cuh"
#include "gpu/conv/hopper/finisher.cuh"
#include "gpu/conv/phases.cl"
#include "gpu/lib/divisor.cuh"

namespace hopper {

constexpr int chunk_channels = SLICES * slice_length;
constexpr int block_channels = CEIL_DIV(GROUP_SOURCES, chunk_channels) / CLUSTER * chunk_channels;
constexpr int line_bytes = SLICES * slice_bytes;
constexpr int row_tiles = CEIL_DIV(GROUP_ROWS - FIRST_ROW, tile_rows);
// A layer with a residual and no totals usually follows one convolution and precedes another. Going
// the other way, each starts on what the one before has left in L2.
constexpr bool walks_backwards = HAS_RESIDUAL && !HAS_TOTALS && !MIRRORED;

// Along one axis, result u of a phase reads the source at lowest + u * step + offset.
template <int filter, int stride, int dilation, int pad, int tap_step, int phases, int lowest_>
struct Axis {
  static constexpr int result_phases = BACKWARD ? phases : 1;
  static constexpr int source_phases = BACKWARD ? 1 : phases;
  static constexpr int lowest = lowest_;
  static constexpr int size = filter;
  static constexpr int step = BACKWARD ? 1 : stride;
  static constexpr int result_step = BACKWARD ? stride : 1;
  static constexpr int tap_distance = BACKWARD ? tap_step * dilation / stride : dilation;

  int phase;  // of the result
  int first = BACKWARD ? first_tap(phase + pad, filter, stride, dilation, tap_step) : 0;

  FUNCTION int all_taps() const { return BACKWARD ? taps(0) : filter; }
  FUNCTION int taps(int source_phase) const {
    return CEIL_DIV(filter - first - source_phase, tap_step);
  }
  FUNCTION int taps_before(int index) const { return CEIL_DIV(MAX(index - first, 0), tap_step); }
  FUNCTION int filter_index(int source_phase, int tap) const {
    return first + source_phase + tap * tap_step;
  }
  FUNCTION int offset(int source_phase, int tap) const {
    if (!BACKWARD) return filter_index(source_phase, tap) * dilation;
    return (phase + pad - first * dilation) / stride - lowest - tap * tap_distance;
  }
  // A patch holds one phase of the source.
  FUNCTION int offset_in_patch(int tap) const { return step == 1 ? offset(0, tap) : tap; }
  FUNCTION int result(int u) const { return BACKWARD ? phase + u * stride : u; }
};

using Depth = Axis<AXIS_D>;  // whose source has no phases
using Vertical = Axis<AXIS_H>;
using Horizontal = Axis<AXIS_W>;
constexpr int phases_in_frame = Vertical::result_phases * Horizontal::result_phases;
constexpr int result_phases = Depth::result_phases * phases_in_frame;
constexpr int source_phases = Vertical::source_phases * Horizontal::source_phases;

struct Source {
  int channel, phase_h, phase_w;

  FUNCTION explicit Source(u32 chunk)
      : channel(blockIdx.x % CLUSTER * block_channels + chunk / source_phases * chunk_channels),
        phase_h(chunk % source_phases / Horizontal::source_phases),
        phase_w(chunk % Horizontal::source_phases) {}
};

struct Tile {
  static constexpr int chunks = block_channels / chunk_channels * source_phases;

  Depth d;
  Vertical h;
  Horizontal w;
  u32 number;
  int group, first_row;
  int first_pixel;                                    // in im2col mode
  int n, z, u, v;                                     // of the first pixel
  int first_frame, frames, first_shared, end_shared;  // among the taps in depth

  // Leaves out the taps that miss a source of this depth.
  FUNCTION void skip_padding(int depth) {
    const int start = Depth::lowest + z * Depth::step + d.offset(0, 0);
    const int to_near_end = BACKWARD ? start - (depth - 1) : -start;
    first_frame = CEIL_DIV(MAX(to_near_end, 0), Depth::tap_distance);
    const int end = CEIL_DIV(MAX(to_near_end + depth, 0), Depth::tap_distance);
    frames = MAX(MIN(end, frames) - first_frame, 0);
  }
  FUNCTION int frames_before(int index) const {
    return MIN(MAX(d.taps_before(index) - first_frame, 0), frames);
  }

  FUNCTION int first_channel() const { return group * GROUP_ROWS + first_row; }
  FUNCTION int channel_of(int row) const { return first_channel() + (HALVES ? row % 32 : row); }
  // The half with the earlier taps comes first, as TMA cannot step backwards through the filter.
  static FUNCTION int later_frames(int row) {
    return !HALVES ? 0 : BACKWARD ? row / 32 : 1 - row / 32;
  }
  FUNCTION int taps_h(int chunk) const { return h.taps(Source(chunk).phase_h); }
  FUNCTION int taps_w(int chunk) const { return w.taps(Source(chunk).phase_w); }
  FUNCTION int steps() const {
    return frames * (chunks / source_phases) * h.all_taps() * w.all_taps();
  }
};

struct Parameters {
  int tiles;
  int batch, depth, height, width;  // of the result
  int source_depth;
  Divisor across, down, deep;  // the pixels of a phase's grid, or its tiles
  i64 result_n, result_c, result_d, result_h, result_w;
  int pixels;  // with PIXEL_LIST, all the result's pixels lie result_w apart
  // A spot is a stretch of pixels, whatever the phase and the channels. Within a segment, which has
  // totals of its own, spots that are a period apart fall to the same threads and share a part.
  Divisor segment_spots, period;
  int filter_share;  // the bytes of the filters that each block asks L2 for, ahead of time
};

// Those that are not in use are blank.
struct ChunkMaps {
  ptx::TensorMap results[2], streams[3];
};

struct Correlation {
  using Left = Either<FILTER_ROWS_INNERMOST, SideMajor<HALVES ? 64 : 128, chunk_channels>,
                      ReductionMajor<line_bytes>>;
  using Right = Either<PLANES, SideMajor<128, chunk_channels>,
                       ReductionMajor<line_bytes, (PATCHES ? PATCH_WIDTH : 8) * line_bytes>>;
  static constexpr int last_chunks = source_phases;
  // Filters that stay make short steps, whose bookkeeping would otherwise starve the tensor cores.
  static constexpr int unrolled_taps =
      LEFT_STAYS && Horizontal::step * Horizontal::result_step == 1 && Horizontal::size <= 5
          ? Horizontal::size
          : 1;

  const ptx::TensorMap& filters;
  const u8* filter_data;
  const ptx::TensorMap& source;
  const ChunkMaps& chunk_maps;
  Epilogue epilogue;
  RESULT* result;
  float alpha, beta;
  const Parameters& p;

  // Tiles that run together share their pixels.
  FUNCTION Tile tile(u32 number) const {
    if (walks_backwards) number = p.tiles - 1 - number;
    number /= CLUSTER;
    const u32 place = number / row_tiles / result_phases;
    // Phases differ in work, so a block must not get the same one each time.
    const u32 phase =
        (number / row_tiles + place * (row_tiles * result_phases) / gridDim.x) % result_phases;
    Tile tile{{int(phase / phases_in_frame)},
              {int(phase % phases_in_frame / Horizontal::result_phases)},
              {int(phase % Horizontal::result_phases)},
              number};
    tile.group = place % GROUPS;
    tile.first_row = FIRST_ROW + number % row_tiles * tile_rows;
    tile.first_pixel = place / GROUPS * (PATCHES || PLANES ? 1 : WGMMA_N);
    tile.n = split(p, tile.first_pixel, tile.z, tile.u, tile.v);
    if (PLANES) tile.v *= WGMMA_N;
    if (PATCHES) {
      tile.u *= WGMMA_N / 8;
      tile.v *= 8 * PARTS;
    }
    if (HALVES) tile.z *= 2 / Depth::result_step;
    tile.frames = VOLUMES ? tile.d.all_taps() : 1;
    if (VOLUMES && PATCHES && !LEFT_STAYS) tile.skip_padding(p.source_depth);
    tile.first_shared = tile.frames_before(Depth::step);
    tile.end_shared = tile.frames_before(Depth::size - Depth::step);
    return tile;
  }

  // Takes a pixel's or a patch's number apart, and returns its image. Patches go through the depth
  // before they go down, so that L2 still holds the frames that they share.
  static FUNCTION int split(const Parameters& p, int number, int& z, int& u, int& v) {
    const int line = p.across.divide(number, v);
    z = 0;
    if (!VOLUMES) return p.down.divide(line, u);
    return PATCHES ? p.down.divide(p.deep.divide(line, z), u)
                   : p.deep.divide(p.down.divide(line, u), z);
  }

  // The filters' k axis holds all the groups, and their c axis only one.
  FUNCTION void load_left(const Tile& tile, Step step, u32 stage, u32 barrier) const {
    const Source from(step.chunk);
    const int row = tile.first_row + (BACKWARD ? 0 : tile.group * GROUP_ROWS);
    const int reduction = from.channel + (BACKWARD ? tile.group * GROUP_SOURCES : 0);
    const int t =
        tile.d.filter_index(0, tile.first_frame + step.frame) - (HALVES ? Depth::step : 0);
    const int r = tile.h.filter_index(from.phase_h, step.tap_h);
    const int s = tile.w.filter_index(from.phase_w, step.tap_w);
    if constexpr (FILTER_ROWS_INNERMOST) {
      UNROLL for (int block = 0; block < tile_rows / 64; ++block) {
        load_box(stage + block * Left::block_bytes, filters, barrier,
                 {row + 64 * block, reduction, s, t, r});
      }
    } else {
      UNROLL for (int i = 0; i < tile_rows; i += rows_per_load) {
        load_box(stage + i * line_bytes, filters, barrier, {reduction, row + i, s, t, r});
      }
    }
  }

  FUNCTION void load_right(const Tile& tile, Step step, u32 stage, u32 barrier) const {
    const Source from(step.chunk);
    const int c = tile.group * GROUP_SOURCES + from.channel;
    const int d = Depth::lowest + tile.z * Depth::step;
    const int tap_d = tile.d.offset(0, tile.first_frame + step.frame);
    const int h = Vertical::lowest + tile.u * Vertical::step;
    const int w = Horizontal::lowest + tile.v * Horizontal::step;
    if constexpr (PLANES) {
      UNROLL for (int panel = 0; panel < WGMMA_N / 64; ++panel) {
        ptx::load_tile(stage + panel * Right::block_bytes, source, barrier, w + 64 * panel, c, 0,
                       tile.n);
      }
    } else if constexpr (PATCHES) {
      load_box(stage, source, barrier, {c, w + from.phase_w, h + from.phase_h, d + tap_d, tile.n});
    } else {
      load_windows(stage, source, barrier, {c, w, h, d, tile.n},
                   tile.w.offset(from.phase_w, step.tap_w), tile.h.offset(from.phase_h, step.tap_h),
                   tap_d);
    }
  }

  static FUNCTION u32 right_shift(const Tile& tile, Step step) {
    if (!PATCHES) return 0;
    return (tile.h.offset_in_patch(step.tap_h) * PATCH_WIDTH + tile.w.offset_in_patch(step.tap_w)) *
           line_bytes;
  }

  // Of the result.
  struct Pixel {
    int n, d, h, w;
  };

  static FUNCTION Pixel pixel_of(const Parameters& p, const Tile& tile, int row, u32 column) {
    int n = tile.n, z = tile.z, u = tile.u + column / (8 * PARTS),
        v = tile.v + column % (8 * PARTS);
    if (PLANES) {
      u = 0;
      v = tile.v + column;
    } else if (!PATCHES) {
      n = split(p, tile.first_pixel + column, z, u, v);
    }
    return {n, tile.d.result(z) + Tile::later_frames(row), tile.h.result(u), tile.w.result(v)};
  }

  FUNCTION void load_streams(const Tile& tile, int row, int column, u32 stage, u32 barrier) const {
    using Piece = TmaChunk<T>;
    UNROLL for (int i = 0; i < STREAMS * Piece::boxes; ++i) {
      const ptx::TensorMap& map = chunk_maps.streams[i / Piece::boxes];
      const u32 box = stage + i * Piece::box_bytes;
      const int box_row = row + i % Piece::boxes * Piece::box_rows;
      const int c = tile.channel_of(box_row);
      const auto [n, d, h, w] = pixel_of(p, tile, box_row, column);
      if constexpr (PATCHES) {
        load_box(box, map, barrier, {c, w, h, d, n});
      } else {
        // What lies past the last channel or image is never used, so anything else will do.
        const Corner corner{c < GROUPS * GROUP_ROWS ? c : 0, w - tile.w.phase, h - tile.h.phase,
                            d - tile.d.phase, MIN(n, p.batch - 1)};
        load_windows(box, map, barrier, corner, tile.w.phase, tile.h.phase, tile.d.phase);
      }
    }
  }

  FUNCTION void send_results(const Tile& tile, int row, int column, u32 stage) const {
    using Piece = TmaChunk<RESULT>;
    UNROLL for (int i = 0; i < (SAVES_VALUES ? 2 : 1) * Piece::boxes; ++i) {
      const int box_row = row + i % Piece::boxes * Piece::box_rows;
      if (!HALVES && tile.first_row + box_row >= GROUP_ROWS) continue;
      const auto [n, d, h, w] = PIXEL_LIST ? Pixel{0, 0, 0, tile.first_pixel + column}
                                           : pixel_of(p, tile, box_row, column);
      store_box(chunk_maps.results[i / Piece::boxes], stage + i * Piece::box_bytes,
                {tile.channel_of(box_row), w, h, d, n});
    }
  }

  // With HALVES, that of the thread's own half.
  struct Output {
    using Element = RESULT;
    static constexpr bool along_rows = RESULT_ALONG_ROWS;
    static constexpr int width = RESULT_WIDTH;

    const Parameters& p;
    const Tile& tile;
    int slot;
    int first_channel;  // of row 0
    RESULT* data;       // at that channel, as is the mask
    u8* mask;
    float beta;
    int rows;
    index_t row_stride;

    FUNCTION bool locate(u32 column, index_t& offset) const {
      if (PIXEL_LIST) {
        offset = (tile.first_pixel + int(column)) * index_t(p.result_w);
        return tile.first_pixel + int(column) < p.pixels;
      }
      const auto [n, d, h, w] = pixel_of(p, tile, 32 * thread_half(), column);
      offset = n * index_t(p.result_n) + h * index_t(p.result_h) + w * index_t(p.result_w);
      if (VOLUMES) offset += d * index_t(p.result_d);
      return n < p.batch && (!VOLUMES || d < p.depth) && h < p.height && w < p.width;
    }
    // Whether all the tile's columns lie in the tensor. A phase may lack its grid's last line.
    FUNCTION bool is_whole() const {
      index_t offset = 0;
      const bool fills_grid = PATCHES || result_phases == 1 ||
                              ((!VOLUMES || tile.d.result(p.deep.value - 1) < p.depth) &&
                               tile.h.result(p.down.value - 1) < p.height &&
                               tile.w.result(p.across.value - 1) < p.width);
      return fills_grid && locate(tile_columns - 1, offset);
    }
    // The results tell the bits here, where a thread has all eight of a byte.
    FUNCTION void note(index_t offset, const Vector<RESULT, width>& results) const {
      if (!SAVES_MASK) return;
      u32 bits = 0;
      UNROLL for (int i = 0; i < width; ++i) {
        bits |= u32(gate_bit(ACTIVATION, TO_REAL(RESULT, results.at[i]))) << i;
      }
      mask[offset >> 3] = bits;
    }
    // The same places among the saved values.
    FUNCTION Output for_saved(RESULT* saved) const {
      Output other = *this;
      other.slot = 1;
      other.data = saved + first_channel * row_stride;
      return other;
    }
  };

  FUNCTION Part part_of(const Tile& tile, int first_channel) const {
    if (!HAS_TOTALS) return {};
    int spot, slot;
    const int segment =
        p.segment_spots.divide(tile.number / (row_tiles * result_phases * GROUPS), spot);
    const bool revisited = p.period.divide(spot, slot) > 0;
    i64 part =
        (segment * p.period.value + slot) * result_phases + tile.number / row_tiles % result_phases;
    if (HALVES) part = 2 * part + thread_half();
    ::Sums* const parts = reinterpret_cast<::Sums*>(epilogue.parts);
    return {parts + (part * (GROUPS * GROUP_ROWS) + first_channel), revisited};
  }

  FUNCTION void prefetch() const {
    ptx::prefetch_map(filters);
    ptx::prefetch_map(source);
    if (STORES_BY_TMA) ptx::prefetch_map(chunk_maps.results[0]);
    UNROLL for (int i = 0; i < STREAMS; ++i) ptx::prefetch_map(chunk_maps.streams[i]);
    if (p.filter_share > 0)
      ptx::prefetch_range_to_l2(filter_data + blockIdx.x * p.filter_share, p.filter_share);
  }

  FUNCTION auto finisher(const Tile& tile, int) const {
    const int other_rows = HALVES ? 32 * thread_half() : 0;
    const int channel = tile.first_channel() - other_rows;
    const index_t row_stride = RESULT_ALONG_ROWS && RESULT_WIDTH > 1 ? 1 : p.result_c;
    u8* const mask = HAS_MASK ? reinterpret_cast<u8*>(epilogue.saved) + channel / 8 : nullptr;
    const Output output{p,
                        tile,
                        0,
                        channel,
                        result + channel * row_stride,
                        mask,
                        beta,
                        GROUP_ROWS - tile.first_row + other_rows,
                        row_stride};
#if SIMPLE_EPILOGUE
    return SimpleFinisher(output, epilogue, alpha);
#else
    return Finisher(output, epilogue, tile.n, part_of(tile, channel));
#endif
  }
};

}  // namespace hopper

PIPELINE_KERNEL void conv_correlate(const __grid_constant__ ptx::TensorMap filters,
                                    const u8* filter_data,
                                    const __grid_constant__ ptx::TensorMap source,
                                    const __grid_constant__ hopper::ChunkMaps chunk_maps,
                                    RESULT* result, float alpha, float beta,
                                    const __grid_constant__ hopper::Parameters parameters,
                                    EPILOGUE_PARAMETERS(AWAITED)) {
  BEGIN_EPILOGUE;
  hopper::run_pipeline(hopper::Correlation{filters, filter_data, source, chunk_maps, epilogue,
                                           result, alpha, beta, parameters},
                       parameters.tiles);
}
