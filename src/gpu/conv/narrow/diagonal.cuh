// Narrow groups as block-diagonal matrices: the tensor cores mix octets of channels, with zeros
// between channels of different groups. Even a depthwise filter, 7/8 zeros, runs faster so than by
// multiply-adds, since nothing is unpacked and one instruction does the work of eight.
//
// Tiling: a block stays with TILE_CHANNELS channels, and visits tiles of the batch in turn. A warp
// has WARP_OCTETS target octets, and sweeps down strips of 16 columns. It loads each source row
// once per column of taps, and uses it for every row of taps.
// Shared memory: STAGES source tiles; one target tile and one for each of the epilogue's streams,
// or STAGES target tiles for the filter gradient.
// Limit: memory up to 5 x 5, and the tensor cores from 7 x 7.
#include "gpu/conv/narrow/tensor_cores.cuh"

// How much of the source one target octet draws on.
constexpr int source_octets = CEIL_DIV(SOURCE_GROUP, 8);
constexpr int source_chunks = 8 * source_octets / chunk_elements;
constexpr int channel_warps = TILE_CHANNELS / 8 / WARP_OCTETS;
constexpr int strip_warps = GROUP_SIZE / 32 / channel_warps;
// A strip's columns are COLUMN_UP apart, so that they all meet the same taps.
constexpr int image_columns = TILE_COLUMNS / COLUMN_UP;
constexpr int strips = CEIL_DIV(TILE_IMAGES * image_columns, 16);

struct Seat {
  int lane = threadIdx.x % 32;
  int first_strip = threadIdx.x / 32 / channel_warps;
  // The warp's first channels, within the block's.
  int target = threadIdx.x / 32 % channel_warps * WARP_OCTETS * 8;
  int source = target / (8 * source_octets) * (8 * source_octets);
  int first_channel = blockIdx.x % CHANNEL_BLOCKS * TILE_CHANNELS;
  int split = blockIdx.x / CHANNEL_BLOCKS;
};

// Whether two of a warp's channels are of one group or, if depthwise, of one pair.
FUNCTION bool are_linked(int source, int target) {
  return SOURCE_GROUP >= 8 || (source ^ target) < MAX(SOURCE_GROUP, 2);
}

// Columns are numbered through the tile's images. Those that fill out the last strip repeat one.
FUNCTION bool is_real(int column) { return column < TILE_IMAGES * image_columns; }

template <class Layout>
FUNCTION u32 column_offset(u32 column) {
  column = min(column, TILE_IMAGES * image_columns - 1u);
  return column / image_columns * Layout::image_pitch + column % image_columns * Layout::line_pitch;
}

// Slices run through the source chunks of each tap in turn.
FUNCTION u32 slice_offset(u32 slice, int phase, int first_tap) {
  const int tap = first_tap + slice / source_chunks * COLUMN_UP;
  return slice % source_chunks * SourceTile::chunk_pitch +
         SourceTile::line_offset(MEETS(COLUMN, phase, tap) / COLUMN_UP - COLUMN_LOWEST);
}

// The tile's row that meets a source row at tap r, or -1.
FUNCTION constexpr int target_row(int source_row, int r) {
  const int distance = (ROW_LOWEST + source_row) * ROW_UP - MEETS(ROW, 0, r);
  const bool meets = distance >= 0 && distance % ROW_DOWN == 0 && distance / ROW_DOWN < TILE_ROWS;
  return meets ? distance / ROW_DOWN : -1;
}
