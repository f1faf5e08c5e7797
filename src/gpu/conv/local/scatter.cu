// The input gradient of a locally connected layer. At each position, w (k, crs) transposed times
// dy (k, n) gives one term for every cell of its window, so the filter is read in its own order.
//
// Tiling: a block owns TILE_H x TILE_W pixels of dx, in one chunk of channels and TILE_BATCH
// images. It walks the positions whose windows touch them, one to a step, which fixes the order of
// the sums. A warp takes WARP_FRAGMENTS x 16 cells of the window and WARP_SLICES x 32 images.
// Shared memory: STAGES steps of dy and filter rows, and the tile of sums.
// Limit: shared memory, where each term is a load and a store.
#include "gpu/conv/local/rows.cuh"
#include "gpu/conv/local/sums.cuh"

namespace {

constexpr int warps_across = TILE_BATCH / 32 / WARP_SLICES;
constexpr int outputs = CEIL_DIV(GROUP_OUTPUTS, mma_length) * mma_length;
constexpr int dy_bytes = outputs * line_bytes;
// The last warp's fragments pass the end of the last row, and must not reach the next stage.
constexpr int overrun = WARP_FRAGMENTS * 16 * element_bytes;
constexpr int stage_bytes =
    dy_bytes + CEIL_DIV(outputs * ROW_PITCH + overrun, line_bytes) * line_bytes;
// With these pitches, neighbours in (c, r, s) order are an odd number of cells apart.
constexpr int row_pitch = TILE_W + (TILE_W + FILTER_W) % 2;
constexpr int channel_pitch = TILE_H * row_pitch + (TILE_H * row_pitch + taps) % 2;

using Results = Sums<CHUNK_CHANNELS, channel_pitch, row_pitch, 1>;

// Walks a rectangle of positions row by row.
struct Cursor {
  int p, q;

  FUNCTION void advance(const Span& across, int direction) {
    if (++q < across.first + across.count) return;
    q = across.first;
    p += direction;
  }
};

}  // namespace

KERNEL void local_scatter(AWAITED(T, dy), AWAITED(T, w), OUTPUT(T, dx), float alpha, float beta,
                          const Layer layer, EPILOGUE_PARAMETERS(AWAITED)) {
  BEGIN_EPILOGUE;
  const Tile tile(layer, chunks);
  const int top = tile.first_h + layer.pad_h;
  const int left = tile.first_w + layer.pad_w;
  const Span down = Span::down(layer, tile.first_h, TILE_H);
  const Span across = Span::across(layer, tile.first_w, TILE_W);
  const int first_padded = threadIdx.x / 32 / warps_across * WARP_FRAGMENTS * 16;
  const int first_slice = threadIdx.x / 32 % warps_across * WARP_SLICES;
  const auto rows_at = [&](const Cursor& at, u32 stage) {
    return Rows(stage + dy_bytes, layer, tile.group, at.p, at.q, 0, tile.part);
  };

  const u32 ring = ptx::dynamic_shared();
  const Results results{ring + STAGES * stage_bytes};
  clear<Results::bytes>(results.shared);

  // Where this lane's rows of the products fall in the tile, for position (0, 0).
  struct {
    int h, w, cell;
  } targets[WARP_FRAGMENTS][2];
  UNROLL for (int i = 0; i < 2 * WARP_FRAGMENTS; ++i) {
    constexpr int nowhere = -(1 << 30);
    const u32 term = first_padded + 8 * i + lane() / 4 - rows_at({0, 0}, ring).lead();
    const int h = int(term % taps / FILTER_W * DILATION_H) - top;
    const int w = int(term % FILTER_W * DILATION_W) - left;
    targets[i / 2][i % 2] = {nowhere, 0, 0};
    if (term < chunk_length) targets[i / 2][i % 2] = {h, w, Results::cell(term / taps, h, w)};
  }

  const RowCopies<outputs, GROUP_SIZE> row_copies(w, layer, GROUP_OUTPUTS, threadIdx.x);
  const LineCopies<outputs, GROUP_SIZE> dy_copies(
      threadIdx.x, layer.batch - tile.first_n, [&](u32 k) {
        return Line{k < GROUP_OUTPUTS, int(k) * layer.y.c, k};
      });
  dy += tile.group * GROUP_OUTPUTS * layer.y.c + tile.first_n;

  // Tiles above one another reach the positions that they share at the same time, and in the cache.
  const int direction = tile.first_h / TILE_H % 2 == 0 ? 1 : -1;
  Cursor fetched{direction > 0 ? down.first : down.first + down.count - 1, across.first};
  Cursor at = fetched;
  await_earlier_kernels();
  pipeline<stage_bytes>(
      ring, down.count * across.count,
      [&](int, u32 stage) {
        row_copies.start(rows_at(fetched, stage));
        dy_copies.start(stage, dy, fetched.p * layer.y.h + fetched.q * layer.y.w);
        fetched.advance(across, direction);
      },
      [&](int, u32 stage) {
        const Rows rows = rows_at(at, stage);
        const int h = at.p * STRIDE_H;
        const int w = at.q * STRIDE_W;
        at.advance(across, direction);
        bool inside[WARP_FRAGMENTS][2];
        bool any = false;
        UNROLL for (int i = 0; i < 2 * WARP_FRAGMENTS; ++i) {
          const auto& target = targets[i / 2][i % 2];
          inside[i / 2][i % 2] = within(target.h + h, TILE_H) && within(target.w + w, TILE_W);
          any |= inside[i / 2][i % 2];
        }
        if (!__any_sync(~0U, any)) return;

        const SliceReader reader([&](int k) { return line_address(stage, k, k); }, first_slice);
        SliceSums terms[WARP_FRAGMENTS][WARP_SLICES] = {};
        UNROLL_BY(4) for (int k = 0; k < outputs; k += mma_length) {
          u32 a[WARP_FRAGMENTS][4];
          UNROLL for (int i = 0; i < WARP_FRAGMENTS; ++i) {
            rows.load<true>(a[i], k, first_padded + 16 * i);
          }
          reader.multiply(terms, a, [&](int) { return k * line_bytes; });
        }
        UNROLL for (int i = 0; i < WARP_FRAGMENTS; ++i) {
          const auto quad = [&](int lower, int plane) -> Quad& {
            return results.quad(targets[i][lower].cell + Results::cell(0, h, w),
                                2 * first_slice + plane, lane() % 4);
          };
          // All loads come before the stores, which the compiler cannot tell apart from them.
          Quad sums[2][2 * WARP_SLICES];
          UNROLL for (int lower = 0; lower < 2; ++lower) {
            UNROLL for (int plane = 0; plane < 2 * WARP_SLICES; ++plane) {
              if (inside[i][lower]) sums[lower][plane] = quad(lower, plane);
            }
          }
          UNROLL for (int lower = 0; lower < 2; ++lower) {
            UNROLL for (int plane = 0; plane < 2 * WARP_SLICES; ++plane) {
              if (!inside[i][lower]) continue;
              Quad sum = Results::quad_of(terms[i][plane / 2], lower, plane % 2);
              UNROLL for (int e = 0; e < 4; ++e) sum.at[e] += sums[lower][plane].at[e];
              quad(lower, plane) = sum;
            }
          }
        }
      });
  __syncthreads();
  results.store({dx, layer.x, epilogue, layer, alpha, beta}, tile,
                tile.group * GROUP_INPUTS + tile.part * CHUNK_CHANNELS, CHUNK_CHANNELS);
}
