// The input gradient of a locally connected layer, from a repacked filter: each pixel sums
// w (c, k) times dy (k, n) over the positions whose windows hold it. There is no dilation, and the
// output channels fill whole instructions.
//
// Tiling: a block takes TILE_H x TILE_W pixels, TILE_CHANNELS channels and TILE_BATCH images, and a
// Team takes one pixel. Each step brings one row of positions of dy, in STEP_STRETCHES
// instructions' worth of channels. No two pixels share a fragment of the filter, so those go
// straight to registers.
// Shared memory: STAGES steps, then reused for the results.
// Limit: the filter's stream from memory; with 16 input channels, reading shared memory.
#include "gpu/conv/local/fragments.cuh"
#include "gpu/conv/local/team.cuh"

namespace {

// The most positions in a row that reach the tile, and one pixel.
constexpr int tile_positions = CEIL_DIV(TILE_W + FILTER_W - 1, STRIDE_W);
constexpr int pixel_positions = CEIL_DIV(FILTER_W, STRIDE_W);
constexpr int step_outputs = STEP_STRETCHES * mma_length;
constexpr int row_steps = GROUP_OUTPUTS / step_outputs;
constexpr int stage_bytes = tile_positions * step_outputs * line_bytes;

}  // namespace

KERNEL void local_gather(AWAITED(T, dy), AWAITED(Fragment, fragments), OUTPUT(T, dx), float alpha,
                         float beta, const Layer layer, EPILOGUE_PARAMETERS(AWAITED)) {
  BEGIN_EPILOGUE;
  const Tile tile(layer, CEIL_DIV(GROUP_INPUTS, TILE_CHANNELS));
  const Team team;
  const int h = tile.first_h + team.h;
  const int w = tile.first_w + team.w;
  const Span tile_down = Span::down(layer, tile.first_h, TILE_H);
  const Span tile_across = Span::across(layer, tile.first_w, TILE_W);
  const Span down = Span::down(layer, h, 1);
  const Span across = Span::across(layer, w, 1);
  const int steps = row_steps * tile_down.count;
  const int first_fragment = (tile.part * TILE_CHANNELS + team.first_row) / 16;

  const auto row_of = [&](u32 step) { return tile_down.first + int(step / row_steps); };
  // How many positions of a step's row reach this pixel.
  const auto positions_in = [&](int step) {
    const bool exists = h < layer.x.height && w < layer.x.width;
    return exists && within(row_of(step) - down.first, down.count) ? across.count : 0;
  };
  u32 a[pixel_positions][STEP_STRETCHES][WARP_FRAGMENTS][4] = {};
  const auto for_each_fragment = [&](u32 step, auto visit) {
    const int p = row_of(step);
    const int tap =
        (h + layer.pad_h - p * STRIDE_H) * FILTER_W + w + layer.pad_w - across.first * STRIDE_W;
    const int positions = positions_in(step);
    if (positions == 0) return;
    const Fragment* const first =
        fragments +
        fragment_index(layer, tile.group, p, across.first, step % row_steps * STEP_STRETCHES,
                       first_fragment) +
        tap;
    UNROLL for (int j = 0; j < pixel_positions; ++j) {
      UNROLL for (int d = 0; d < STEP_STRETCHES; ++d) {
        UNROLL for (int i = 0; i < WARP_FRAGMENTS; ++i) {
          const int further = i * Team::warps_down;
          const bool exists = input_fragments * 16 % TILE_CHANNELS == 0 ||
                              first_fragment + further < input_fragments;
          const int offset =
              j * (position_fragments - STRIDE_W) + (d * input_fragments + further) * taps;
          if (j < positions && exists) visit(a[j][d][i], first[offset].lanes[lane()]);
        }
      }
    }
  };
  const auto load = [&](int step) {
    for_each_fragment(step, [](u32(&fragment)[4], const Vector<u32, 4> source) {
      UNROLL for (int e = 0; e < 4; ++e) fragment[e] = source.at[e];
    });
  };
  const auto prefetch = [&](int step) {
    for_each_fragment(step,
                      [](u32*, const Vector<u32, 4>& source) { ptx::prefetch_to_l2(&source); });
  };
  const LineCopies<tile_positions * step_outputs, GROUP_SIZE> dy_copies(
      threadIdx.x, layer.batch - tile.first_n, [&](u32 i) {
        const int q = i / step_outputs;
        const int k = i % step_outputs;
        return Line{q < tile_across.count, k * layer.y.c + q * layer.y.w, i};
      });
  dy += tile.group * GROUP_OUTPUTS * layer.y.c + tile_across.first * layer.y.w + tile.first_n;
  await_earlier_kernels();
  load(0);
  prefetch(1);

  TeamSums sums = {};
  pipeline<stage_bytes>(
      ptx::dynamic_shared(), steps,
      [&](u32 step, u32 stage) {
        const int first_k = step % row_steps * step_outputs;
        dy_copies.start(stage, dy, first_k * layer.y.c + row_of(step) * layer.y.h);
      },
      [&](int step, u32 stage) {
        prefetch(step + 2);
        const int positions = positions_in(step);
        const int first_line = (across.first - tile_across.first) * step_outputs;
        const SliceReader reader([&](int k) { return line_address(stage, first_line + k, k); },
                                 team.first_slice);
        UNROLL for (int j = 0; j < pixel_positions; ++j) {
          if (j >= positions) break;
          UNROLL for (int d = 0; d < STEP_STRETCHES; ++d) {
            reader.multiply(sums, a[j][d],
                            [&](int) { return (j * step_outputs + d * mma_length) * line_bytes; });
          }
        }
        load(step + 1);
      });
  store_teams<GROUP_INPUTS>(sums, {dx, layer.x, epilogue, layer, alpha, beta});
}
