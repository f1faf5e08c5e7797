// Turns a filter into the fragments of fragments.cuh.
//
// Tiling: a block takes one chunk of one instruction's worth of rows, at one position. A chunk is
// either all channels or a multiple of 16. BESIDE_COPY says that the kernel before is the copy of
// dy. All that came before that has ended, so the two can run together.
// Limit: memory bandwidth.
#include "gpu/conv/local/fragments.cuh"
#include "gpu/conv/local/rows.cuh"

KERNEL void local_repack(AWAITED(T, w), OUTPUT(Fragment, fragments), const Layer layer) {
  constexpr int chunk_fragments = CEIL_DIV(CHUNK_CHANNELS, 16);
  // Backwards, so that what is read first is what the cache still holds.
  const Tile tile(layer, output_steps * chunks, gridDim.x - 1 - blockIdx.x);
  const int output_step = tile.part / chunks;
  const int chunk = tile.part % chunks;
  const Rows rows(ptx::dynamic_shared(), layer, tile.group, tile.first_h, tile.first_w,
                  output_step * mma_length, chunk);
  const RowCopies<mma_length, GROUP_SIZE> copies(w, layer, rows.count, threadIdx.x);
  if (!BESIDE_COPY) await_earlier_kernels();
  copies.start(rows);
  ptx::commit_copies();
  ptx::await_copies<0>();
  __syncthreads();

  fragments += fragment_index(layer, tile.group, tile.first_h, tile.first_w, output_step,
                              chunk * chunk_fragments);
  UNROLL_BY(4) for (u32 i = threadIdx.x / 32; i < chunk_fragments * taps; i += GROUP_SIZE / 32) {
    Vector<u32, 4> a;
    Rows::gather(a.at, [&](u32 channel, u32 k) {
      channel += i / taps * 16;
      if (CHUNK_CHANNELS % 16 != 0) channel = MIN(channel, CHUNK_CHANNELS - 1);
      return rows.address(k, rows.lead() + channel * taps + i % taps);
    });
    round_operands(a.at);
    fragments[i].lanes[lane()] = a;
  }
  // The next kernel waits only for this one, which therefore must not end before the copy.
  if (BESIDE_COPY && blockIdx.x == gridDim.x - 1) await_earlier_kernels();
}
