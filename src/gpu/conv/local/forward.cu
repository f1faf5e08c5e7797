// The forward pass of a locally connected layer: y (k, n) = w (k, crs) x (crs, n) at each position.
//
// Tiling: a block takes TILE_H x TILE_W positions, TILE_CHANNELS channels and TILE_BATCH images. A
// warp takes one position, WARP_FRAGMENTS x 16 channels and WARP_SLICES x 32 images. Each step
// brings one chunk of input channels: the patch of x, which the windows share and ldmatrix unfolds,
// and the positions' filter rows.
// Shared memory: a line of zeros and STAGES steps, then reused for the results.
// Limit: the filter's stream from memory; with 16 output channels, reading shared memory.
#include "gpu/conv/local/rows.cuh"
#include "gpu/conv/local/team.cuh"

namespace {

constexpr int overrun = 32;  // of the last row's last fragment, which must not reach the next stage
constexpr int rows_bytes = TILE_CHANNELS * ROW_PITCH;
constexpr int stage_bytes =
    Patch::bytes + CEIL_DIV(TILE_H * TILE_W * rows_bytes + overrun, line_bytes) * line_bytes;
constexpr int stretches = CEIL_DIV(padded_length, mma_length);

}  // namespace

KERNEL void local_forward(AWAITED(T, x), AWAITED(T, w), OUTPUT(T, y), float alpha, float beta,
                          const Layer layer, EPILOGUE_PARAMETERS(AWAITED)) {
  BEGIN_EPILOGUE;
  const Tile tile(layer, CEIL_DIV(GROUP_OUTPUTS, TILE_CHANNELS));
  const Team team;
  const int p = tile.first_h + team.h;
  const int q = tile.first_w + team.w;
  const bool active = p < layer.y.height && q < layer.y.width;
  const auto rows_of = [&](int chunk, u32 stage) {
    return Rows(stage + Patch::bytes + team.number * rows_bytes, layer, tile.group, p, q,
                tile.part * TILE_CHANNELS, chunk);
  };

  const u32 zeros = ptx::dynamic_shared();
  clear<line_bytes>(zeros);
  const Patch patch(x, layer, tile);
  const RowCopies<TILE_CHANNELS, Team::size> row_copies(w, layer, rows_of(0, 0).count, team.member);
  await_earlier_kernels();

  TeamSums sums = {};
  pipeline<stage_bytes>(
      zeros + line_bytes, chunks,
      [&](int chunk, u32 stage) {
        if (active) row_copies.start(rows_of(chunk, stage));
        patch.fetch(stage, chunk);
      },
      [&](int chunk, u32 stage) {
        if (!active) return;
        const Rows rows = rows_of(chunk, stage);
        const auto start_at = [&](int d) {
          return Patch::start(stage, team.h, team.w, d - rows.lead());
        };
        const SliceReader reader(start_at, team.first_slice);
        const u32 to_zeros = zeros - (start_at(0) & -line_bytes);
        UNROLL_BY(stretches <= 20 ? 20 : 4) for (int i = 0; i < stretches; ++i) {
          const int padded = i * mma_length;
          const int term = padded - rows.lead();
          const bool whole =
              padded >= padded_length - chunk_length && padded + mma_length <= chunk_length;
          u32 a[WARP_FRAGMENTS][4];
          UNROLL for (int j = 0; j < WARP_FRAGMENTS; ++j) {
            rows.load<false>(a[j], team.first_row + j * Team::round_channels, padded);
            UNROLL for (int e = 0; e < 4; ++e) {
              if (!whole) a[j][e] &= operand_mask(term + e / 2 * vector_size, chunk_length);
            }
          }
          reader.multiply(sums, a, [&](int d) {
            return whole || within(term + d, chunk_length) ? Patch::distance(term + d) : to_zeros;
          });
        }
      });
  store_teams<GROUP_OUTPUTS>(sums, {y, layer.y, epilogue, layer, alpha, beta});
}
