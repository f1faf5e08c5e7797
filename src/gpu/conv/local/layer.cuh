// What all the kernels for locally connected layers share: their parameters and their tiles.
// Their products sum over chunks of CHUNK_CHANNELS whole input channels, or over the outputs or
// the batch.
#include "gpu/lib/divisor.cuh"

#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(factor) PRAGMA(unroll(factor))

struct Images {
  int height, width;
  int n, c, h, w;  // strides
};

// Laid out like the struct in plan.cpp.
struct Layer {
  Images x, y;
  int filter_p, filter_q, filter_k;
  int last_filter_vector;
  int batch;
  int pad_h, pad_w;
  Divisor batch_tiles, tiles_across, tiles_down;
};

namespace {

constexpr auto format = static_cast<ptx::Format>(FORMAT);
constexpr int element_bytes = sizeof(T);
constexpr int vector_size = 16 / element_bytes;
constexpr int mma_length = 2 * vector_size;
constexpr int taps = FILTER_H * FILTER_W;
constexpr int chunk_length = CHUNK_CHANNELS * taps;
constexpr int chunks = GROUP_INPUTS / CHUNK_CHANNELS;

template <class Element, int count>
struct alignas(count * sizeof(Element)) Vector {
  Element at[count];
};

FUNCTION u32 lane() { return threadIdx.x % 32; }
// The same value, which the compiler can then neither work out again nor share with other uses.
FUNCTION int opaque(int value) { return __shfl_sync(~0U, value, lane()); }
FUNCTION bool within(int index, int count) { return u32(index) < u32(count); }

template <int bytes>
FUNCTION void clear(u32 address) {
  for (int i = 16 * threadIdx.x; i < bytes; i += 16 * GROUP_SIZE) {
    ptx::shared_at<Vector<u32, 4>>(address + i) = {};
  }
}

// A block's work. Blocks that differ only in their part share their inputs, so they are neighbours.
struct Tile {
  int part, first_n, first_h, first_w, group;

  FUNCTION Tile(const Layer& layer, u32 parts, u32 block = blockIdx.x) : part(block % parts) {
    const int place = layer.batch_tiles.divide(block / parts, first_n);
    group = layer.tiles_down.divide(layer.tiles_across.divide(place, first_w), first_h);
    first_n *= TILE_BATCH;
    first_h *= TILE_H;
    first_w *= TILE_W;
  }
};

// The positions along one axis whose windows reach `size` pixels from `start` of the padded image.
struct Span {
  int first, count;

  FUNCTION Span(int start, int size, int reach, int stride, int positions)
      : first(CEIL_DIV(MAX(start - reach, 0), stride)),
        count(MAX(MIN(CEIL_DIV(MAX(start + size, 0), stride), positions) - first, 0)) {}

  static FUNCTION Span down(const Layer& layer, int first_h, int size) {
    return {first_h + layer.pad_h, size, (FILTER_H - 1) * DILATION_H, STRIDE_H, layer.y.height};
  }
  static FUNCTION Span across(const Layer& layer, int first_w, int size) {
    return {first_w + layer.pad_w, size, (FILTER_W - 1) * DILATION_W, STRIDE_W, layer.y.width};
  }
};

template <int count>
FUNCTION void round_operands(u32 (&fragment)[count]) {
  if constexpr (format == ptx::Format::tf32) {
    UNROLL for (int i = 0; i < count; ++i) fragment[i] = ptx::round_to_tf32(fragment[i]);
  }
}

// For the register of a fragment that holds summed index `first` in lane 0: ones where this lane's
// indices are in [0, count). Padding must be zero in both operands, or an infinity would give NaN.
FUNCTION u32 operand_mask(int first, int count) {
  const int own = first + lane() % 4 * (vector_size / 4);
  if (element_bytes == 4) return within(own, count) ? ~0U : 0;
  return (within(own, count) ? 0xffffU : 0) | (within(own + 1, count) ? 0xffff0000U : 0);
}

}  // namespace
