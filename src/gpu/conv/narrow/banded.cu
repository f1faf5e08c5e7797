// Depthwise filters as banded matrices. Along a row, correlation is a product with a matrix whose
// diagonals are the taps. A chunk of 8 target columns meets BAND chunks of the source, through the
// same 8 x 8 blocks wherever it lies. When one tile spans the image, its source leaves out the
// chunks that are all padding, SKIPPED_CHUNKS of them on the left.
//
// Tiling: a warp has one channel of the block's tile, and keeps all its sums in registers.
// Shared memory: the source tile, which the results overwrite, and the filter's padded rows; for
// the filter gradient, the source and the target tile.
// Limit: the tensor cores from about 15 x 15, and memory below.
#include "gpu/conv/narrow/tensor_cores.cuh"

constexpr int target_chunks = TILE_COLUMNS / 8;
constexpr int row_blocks = TILE_ROWS / 16;

// Which block of the band joins a source chunk to a target chunk.
FUNCTION constexpr int band_block(int source, int target) {
  return SKIPPED_CHUNKS + source - target * COLUMN_DOWN;
}
FUNCTION constexpr bool in_band(int block) { return block >= 0 && block < BAND; }

FUNCTION Corner first_loaded(const Corner& corner, int first_tap) {
  const Corner start = source_corner(corner);
  return {start.image, start.row + first_tap * ROW_STEP, start.column + 8 * SKIPPED_CHUNKS};
}

#if !GRADIENT

// Entry i of a padded row is the weight between source column i - lead and target column 0.
constexpr int lead = 7 * COLUMN_DOWN;
constexpr int padded_taps = lead + 8 * BAND;

FUNCTION void pad_filter(u32 padded, const u16* filter, int channel, int lane) {
  _Pragma("unroll 8") for (int i = lane; i < ROW_TAPS * padded_taps; i += 32) {
    const int distance = i % padded_taps - lead + COLUMN_LOWEST - COLUMN_FIRST;
    const int s = distance / COLUMN_STEP;
    const bool is_tap =
        distance % COLUMN_STEP == 0 && within(s, COLUMN_TAPS) && channel < TARGET_CHANNELS;
    ptx::shared_at<u16>(padded + 2 * i) =
        is_tap ? filter[FILTER_OFFSET(channel, 0, i / padded_taps, s)] : 0;
  }
}

using Sums = float[row_blocks][target_chunks][4];

FUNCTION void add_filter_row(Sums& sums, u32 plane, u32 padded, int r, int lane) {
  u32 band[BAND];
  UNROLL
  for (int block = 0; block < BAND; ++block) {
    const u32 entry =
        padded + 2 * (r * padded_taps + lead + 8 * block + lane % 4 * 2 - lane / 4 * COLUMN_DOWN);
    band[block] = ptx::shared_at<u16>(entry) | ptx::shared_at<u16>(entry + 2) << 16;
  }
  UNROLL
  for (int rows = 0; rows < row_blocks; ++rows) {
    const u32 row =
        plane + (MEETS(ROW, 16 * rows + lane % 16, r) - ROW_LOWEST) * SourceTile::row_pitch;
    UNROLL
    for (int j = 0; j < SOURCE_CHUNKS; j += 2) {
      u32 pixels[4];
      load_slices(pixels, row + 16 * (j + lane / 16), j, SOURCE_CHUNKS);
      UNROLL
      for (int chunk = 0; chunk < target_chunks; ++chunk) {
        const int block = band_block(j, chunk);
        const bool meets_second = j + 1 < SOURCE_CHUNKS && in_band(block + 1);
        if (in_band(block) && meets_second) {
          ptx::mma<format>(sums[rows][chunk], pixels, band[block], band[block + 1]);
        } else if (in_band(block)) {
          ptx::half_mma<format>(sums[rows][chunk], pixels[0], pixels[1], band[block]);
        } else if (meets_second) {
          ptx::half_mma<format>(sums[rows][chunk], pixels[2], pixels[3], band[block + 1]);
        }
      }
    }
  }
}

FUNCTION void finish_plane(const Sums& sums, Terms terms, u32 plane, int lane, float alpha,
                           float beta, FinitenessCheck& check) {
  UNROLL
  for (int j = 0; j < row_blocks * target_chunks * 2; ++j) {
    const int rows = j / 2 / target_chunks;
    const int chunk = j / 2 % target_chunks;
    const int row = 16 * rows + j % 2 * 8 + lane / 4;
    const float* pair = &sums[rows][chunk][j % 2 * 2];
    finish_pair(plane + row * TargetTile::row_pitch + 16 * chunk + lane % 4 * 4, pair[0], pair[1],
                terms, terms, alpha, beta, check);
  }
}

KERNEL void narrow_banded(CORRELATE_PARAMETERS) {
  BEGIN_SWEEP;
  BEGIN_EPILOGUE;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int first_channel = blockIdx.x % CHANNEL_BLOCKS * TILE_CHANNELS;
  const int split = blockIdx.x / CHANNEL_BLOCKS;
  const u32 shared = ptx::dynamic_shared();
  const u32 plane = shared + warp * SourceTile::line_pitch;
  const u32 padded = shared + SourceTile::bytes + warp * 2 * ROW_TAPS * padded_taps;

  for (index_t tile = split; tile < tiles; tile += splits) {
    const Corner corner = CORNER_OF(tile);
    SourceTile::load(
        shared, SourceTile::region(source, from, batch, first_channel, first_loaded(corner, 0)));
    ptx::commit_copies();
    if (tile == split) pad_filter(padded, filter, first_channel + warp, lane);
    const Terms terms = terms_of(epilogue, first_channel + warp);
    Sums sums;
    UNROLL
    for (int j = 0; j < row_blocks * target_chunks * 4; ++j) {
      sums[j / 4 / target_chunks][j / 4 % target_chunks][j % 4] = start_of_sum(terms);
    }
    ptx::await_copies<0>();
    __syncthreads();

    NO_UNROLL
    for (int r = 0; r < ROW_TAPS; ++r) add_filter_row(sums, plane, padded, r, lane);

    // Both tiles keep a channel in the same place, so a warp overwrites only its own source.
    const Region results = TargetTile::region(target, to, batch, first_channel, corner);
    __syncwarp();
    if (beta != 0) {
      __syncthreads();
      TargetTile::load(shared, results);
      ptx::commit_copies();
      ptx::await_copies<0>();
      __syncthreads();
    }
    FinitenessCheck check;
    finish_plane(sums, terms, plane, lane, alpha, beta, check);
    if (check.failed_in_block()) {
      mend_tile(shared, source, from, filter, epilogue, target, to, batch, first_channel, corner,
                alpha, beta);
    }
    TargetTile::store(shared, results);
    if (!SEVERAL_TILES) break;
    __syncthreads();
  }
}

#else

// The gradient of a block of the band is a product of source and target over the rows of pixels,
// and a tap's gradient is the sum along its diagonal. One product serves two rows of taps, and a
// block of threads has TAP_PAIRS such pairs.
constexpr int tap_blocks = CEIL_DIV(ROW_TAPS, 2 * TAP_PAIRS);

using Sums = float[TAP_PAIRS][BAND][4];

FUNCTION void add_rows(Sums& sums, u32 source, u32 target, int first_row, int lane) {
  u32 gradients[target_chunks][2];
  UNROLL
  for (int chunk = 0; chunk < target_chunks; ++chunk) {
    ptx::load_matrices<true>(gradients[chunk],
                             target + (first_row + lane % 16) * TargetTile::row_pitch + 16 * chunk);
  }
  UNROLL
  for (int pair = 0; pair < TAP_PAIRS; ++pair) {
    const int row =
        MEETS(ROW, first_row + lane % 8 + lane / 16 * 8, 2 * pair + lane / 8 % 2) - ROW_LOWEST;
    UNROLL
    for (int j = 0; j < SOURCE_CHUNKS; ++j) {
      u32 pixels[4];
      ptx::load_matrices<true>(pixels, source + row * SourceTile::row_pitch + 16 * j);
      UNROLL
      for (int chunk = 0; chunk < target_chunks; ++chunk) {
        if (!in_band(band_block(j, chunk))) continue;
        ptx::mma<format>(sums[pair][band_block(j, chunk)], pixels, gradients[chunk][0],
                         gradients[chunk][1]);
      }
    }
  }
}

// scratch is the warp's own, and holds 8 * BAND source columns by 8 target columns.
FUNCTION void write_diagonals(const Sums& sums, u32 scratch, float* partials, int part, int channel,
                              int first_tap, int lane) {
  UNROLL
  for (int i = 0; i < 2 * TAP_PAIRS; ++i) {
    UNROLL
    for (int block = 0; block < BAND; ++block) {
      ptx::shared_at<float2>(scratch + 256 * block + 8 * lane) = {
          sums[i / 2][block][i % 2 * 2], sums[i / 2][block][i % 2 * 2 + 1]};
    }
    __syncwarp();
    for (int s = lane; s < COLUMN_TAPS && first_tap + i < ROW_TAPS && channel < TARGET_CHANNELS;
         s += 32) {
      float total = 0;
      UNROLL
      for (int q = 0; q < 8; ++q)
        total +=
            ptx::shared_at<float>(scratch + 32 * (MEETS(COLUMN, q, s) - COLUMN_LOWEST) + 4 * q);
      partials[PARTIAL_OFFSET(part, channel, 0, first_tap + i, s)] = total;
    }
    __syncwarp();
  }
}

KERNEL void narrow_banded_gradient(GRADIENT_PARAMETERS) {
  BEGIN_SWEEP;
  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  const int first_channel = blockIdx.x % CHANNEL_BLOCKS * TILE_CHANNELS;
  const int first_tap = blockIdx.x / CHANNEL_BLOCKS % tap_blocks * 2 * TAP_PAIRS;
  const int split = blockIdx.x / CHANNEL_BLOCKS / tap_blocks;
  const u32 source_tile = ptx::dynamic_shared();
  const u32 target_tile = source_tile + SourceTile::bytes;
  const u32 plane = source_tile + warp * SourceTile::line_pitch;

  Sums sums = {};
  for (index_t tile = split; tile < tiles; tile += splits) {
    const Corner corner = CORNER_OF(tile);
    const Corner start = first_loaded(corner, first_tap);
    SourceTile::load(source_tile, SourceTile::region(source, from, batch, first_channel, start));
    TargetTile::load(target_tile, TargetTile::region(target, to, batch, first_channel, corner));
    ptx::commit_copies();
    ptx::await_copies<0>();
    __syncthreads();
    NO_UNROLL
    for (int row = 0; row < TILE_ROWS; row += 16)
      add_rows(sums, plane, target_tile + warp * TargetTile::line_pitch, row, lane);
    __syncthreads();
  }
  write_diagonals(sums, source_tile + warp * 256 * BAND, partials, split, first_channel + warp,
                  first_tap, lane);
}

#endif
