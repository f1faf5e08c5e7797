// The filter gradient of a locally connected layer: dw (k, crs) = dy (k, n) times x (crs, n)
// transposed, at each position. TILE_BATCH covers the whole batch.
//
// Tiling: a block takes TILE_H x TILE_W positions, TILE_CHANNELS channels and BLOCK_CHUNKS chunks
// of input channels. A warp takes one position and WARP_FRAGMENTS x 16 channels, whose dy stays in
// its registers. Each step brings the patch of x for one chunk.
// Shared memory: STAGES patches, and a tray for each warp, through which dy comes in and the rows
// of dw go out in aligned vectors.
// Limit: the stream of dw to memory; with 16 output channels, reading shared memory.
#include "gpu/conv/local/lines.cuh"
#include "gpu/conv/local/rows.cuh"
#include "gpu/lib/epilogue.cl"

namespace {

constexpr int warp_outputs = 16 * WARP_FRAGMENTS;
constexpr int warps_down = TILE_CHANNELS / warp_outputs;
constexpr int output_tiles = CEIL_DIV(GROUP_OUTPUTS, TILE_CHANNELS);
constexpr int batch_steps = TILE_BATCH / mma_length;
constexpr int tray_bytes =
    CEIL_DIV(warp_outputs * MAX(ROW_PITCH, line_bytes), line_bytes) * line_bytes;
// Products of 8 terms that are under way together.
constexpr int products = CEIL_DIV(padded_length, 8);
constexpr int bundle = CEIL_DIV(products, CEIL_DIV(products, 4));

using Gradients = u32[WARP_FRAGMENTS][batch_steps][4];
using Bundle = float[bundle][WARP_FRAGMENTS][4];

// Past the batch, the last vector of a line holds anything.
FUNCTION u32 batch_mask(int vector, int batch) {
  return RAGGED_BATCH ? operand_mask(vector * vector_size, batch) : ~0U;
}

FUNCTION void load_gradients(Gradients& a, u32 tray, int batch) {
  UNROLL for (int i = 0; i < WARP_FRAGMENTS; ++i) {
    const u32 line = line_address(tray, 16 * i + lane() % 16, lane());
    UNROLL for (int step = 0; step < batch_steps; ++step) {
      ptx::load_matrices(a[i][step], line ^ (32 * step + lane() / 16 * 16));
      round_operands(a[i][step]);
      UNROLL for (int e = 0; e < 4; ++e) a[i][step][e] &= batch_mask(2 * step + e / 2, batch);
    }
  }
}

FUNCTION void multiply(Bundle& sums, const Gradients& a, const u32 (&lines)[bundle], int batch) {
  UNROLL for (int step = 0; step < batch_steps; step += 2) {
    UNROLL for (int j = 0; j < bundle; ++j) {
      u32 b[4];
      ptx::load_matrices(b, lines[j] ^ 32 * step);
      round_operands(b);
      UNROLL for (int e = 0; e < 4; ++e) b[e] &= batch_mask(2 * step + e, batch);
      UNROLL for (int i = 0; i < 2 * WARP_FRAGMENTS; ++i) {
        const int second = i / WARP_FRAGMENTS;
        ptx::mma<format>(sums[j][i % WARP_FRAGMENTS], a[i % WARP_FRAGMENTS][step + second],
                         b[2 * second], b[2 * second + 1]);
      }
    }
  }
}

// Calls visit(row, padded term, pair) for this lane's pairs of sums.
template <class Visit>
FUNCTION void for_each_pair(Bundle& sums, int first_padded, Visit visit) {
  UNROLL for (int j = 0; j < bundle; ++j) {
    UNROLL for (int i = 0; i < 2 * WARP_FRAGMENTS; ++i) {
      visit(8 * i + lane() / 4, first_padded + 8 * j + lane() % 4 * 2, &sums[j][i / 2][i % 2 * 2]);
    }
  }
}

FUNCTION void put_on_tray(const Rows& rows, Bundle& sums, int first_padded, const T* dw,
                          float alpha, float beta) {
  for_each_pair(sums, first_padded, [&](int, int, float* pair) {
    pair[0] *= alpha;
    pair[1] *= alpha;
  });
  if (beta != 0) {
    for_each_pair(sums, first_padded, [&](int row, int padded, float* pair) {
      UNROLL for (int e = 0; e < 2; ++e) {
        const int term = padded + e - rows.lead();
        if (row >= rows.count || !within(term, chunk_length)) continue;
        pair[e] += beta * TO_REAL(T, dw[rows.start + row * rows.stride + term]);
      }
    });
  }
  for_each_pair(sums, first_padded, [&](int row, int padded, const float* pair) {
    const u32 address = rows.address(row, padded);
    if constexpr (!EQUAL_SHIFTS) {
      UNROLL for (int e = 0; e < 2; ++e) {
        if (padded + e >= chunk_length) continue;
        ptx::shared_at<T>(address + e * element_bytes) = FROM_REAL(T, pair[e]);
      }
    } else if (padded < row_vectors * vector_size) {
      if constexpr (element_bytes == 2) {
        ptx::shared_at<u32>(address) = ptx::pack_pair<format>(pair[0], pair[1]);
      } else {
        ptx::shared_at<Vector<float, 2>>(address) = {pair[0], pair[1]};
      }
    }
  });
}

// Calls visit(row, column) for this lane's share of a table. A lane stays in its column where
// it can, so that its addresses are evenly spaced.
template <int rows, int columns, class Visit>
FUNCTION void share_out(Visit visit) {
  constexpr int across = MIN(columns, 32);
  constexpr int down = 32 / across;
  constexpr int rounds = CEIL_DIV(rows, down);
  const int first_row = lane() / across;
  const int first_column = lane() % across;
  if (32 % across != 0 && first_row >= down) return;
  UNROLL_BY(rounds <= 16 ? 16 : 8) for (int round = 0; round < rounds; ++round) {
    const int i = round * down;
    if (rows % down != 0 && i + down > rows && first_row >= rows - i) break;
    UNROLL for (int j = 0; j < columns; j += across) {
      if (j + across <= columns || first_column < columns - j)
        visit(first_row + i, first_column + j);
    }
  }
}

FUNCTION void store_tray(const Rows& rows, T* dw) {
  // Copies one item, `first` elements into a row's covering vectors, if it is all in the chunk.
  const auto copy = [&](auto item, int row, int first) {
    constexpr int starts = MAX(chunk_length + 1 - int(sizeof item) / element_bytes, 0);
    item = ptx::shared_at<decltype(item)>(rows.shared + row * ROW_PITCH + first * element_bytes);
    auto* const target = reinterpret_cast<decltype(item)*>(dw + (rows.cover(row) + first));
    const bool exists = GROUP_OUTPUTS % warp_outputs == 0 || row < rows.count;
    if (exists && within(first - rows.shift(row), starts)) *target = item;
  };
  share_out<warp_outputs, row_vectors>(
      [&](int row, int vector) { copy(Vector<u32, 4>{}, row, vector * vector_size); });
  if (MAX_SHIFT == 0 && chunk_length % vector_size == 0) return;
  // The chunk's ends, which may share their vectors with other chunks.
  share_out<warp_outputs, vector_size>([&](int row, int i) {
    const u32 end = rows.shift(row) + chunk_length;
    if (rows.shift(row) > 0) copy(T{}, row, i);
    if (end % vector_size > 0) copy(T{}, row, end - end % vector_size + i);
  });
}

}  // namespace

KERNEL void local_backward_filter(AWAITED(T, x), AWAITED(T, dy), OUTPUT(T, dw), float alpha,
                                  float beta, const Layer layer, EPILOGUE_PARAMETERS(AWAITED)) {
  const Tile tile(layer, output_tiles * (chunks / BLOCK_CHUNKS));
  const u32 warp = threadIdx.x / 32;
  const int first_k = tile.part % output_tiles * TILE_CHANNELS + warp % warps_down * warp_outputs;
  const int first_chunk = tile.part / output_tiles * BLOCK_CHUNKS;
  const int tile_p = warp / warps_down / TILE_W;
  const int tile_q = warp / warps_down % TILE_W;
  const int p = tile.first_h + tile_p;
  const int q = tile.first_w + tile_q;
  const bool active = p < layer.y.height && q < layer.y.width && first_k < GROUP_OUTPUTS;

  const u32 ring = ptx::dynamic_shared();
  const u32 tray = ring + STAGES * Patch::bytes + warp * tray_bytes;
  const Patch patch(x, layer, tile);
  await_earlier_kernels();
  if (active) {
    const int start =
        (tile.group * GROUP_OUTPUTS + first_k) * layer.y.c + p * layer.y.h + q * layer.y.w;
    LineCopies<warp_outputs, 32>(lane(), layer.batch, [&](u32 k) {
      return Line{first_k + int(k) < GROUP_OUTPUTS, int(k) * layer.y.c, k};
    }).start(tray, dy, start);
  }
  Gradients a;
  pipeline<Patch::bytes>(
      ring, BLOCK_CHUNKS, [&](int step, u32 stage) { patch.fetch(stage, first_chunk + step); },
      [&](int step, u32 stage) {
        if (!active) return;
        if (step == 0) load_gradients(a, tray, layer.batch);
        __syncwarp();
        Rows rows(tray, layer, tile.group, p, q, first_k, first_chunk + step);
        // Otherwise every row's own shift would hold a register from step to step.
        if (!EQUAL_SHIFTS && BLOCK_CHUNKS > 1) rows.stride = opaque(rows.stride);
        const int own_term = lane() % 8 - rows.lead();
        const u32 start = Patch::start(stage, tile_p, tile_q, own_term) ^ lane() / 8 * 16;
        NO_UNROLL for (int padded = 0; padded < padded_length; padded += 8 * bundle) {
          u32 lines[bundle];
          UNROLL for (int j = 0; j < bundle; ++j) {
            // Outside the chunk any line will do.
            const u32 term = MIN(u32(padded + 8 * j + own_term), u32(chunk_length - 1));
            lines[j] = start + Patch::distance(term);
          }
          Bundle sums = {};
          multiply(sums, a, lines, layer.batch);
          put_on_tray(rows, sums, padded, dw, alpha, beta);
        }
        __syncwarp();
        store_tray(rows, dw);
      });
}
